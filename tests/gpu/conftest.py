import pytest
import torch


@pytest.fixture(autouse=True)
def needs_a_gpu():
    if not torch.cuda.is_available():
        pytest.fail("these tests need a GPU, and torch finds none", pytrace=False)
