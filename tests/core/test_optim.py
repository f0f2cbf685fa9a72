import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from a3c.config.settings import Config
from a3c.errors import NonFinite
from a3c.launch.processes import process
from a3c.learning.optim import Adam, RMSProp
from a3c.transport.shared_memory import ModelSize, SharedModel
from support.writers import apply_gradient

GRADIENTS = np.random.default_rng(0).standard_normal((4, 5)).astype(np.float32)


def applied_by_two_processes(optimizer, epsilon):
    """This process and others take turns, on one shared model."""
    shared = SharedModel(Config(optimizer=optimizer, epsilon=epsilon), ModelSize(5, (3, 1)), actors=2)
    for turn, gradient in enumerate(GRADIENTS):
        if turn % 2:
            apply_gradient(None, shared, gradient, 0)
        else:
            child = process.ChildProcess(apply_gradient, shared, gradient, 1)
            child.release()
            while child.exit_code is None:
                process.wait_for([child], 1)
                child.receive()
            assert child.returned
    assert shared.version.total == len(GRADIENTS)
    return shared.parameters


def test_shared_rmsprop_is_its_formula_with_epsilon_inside_the_root():
    square, expected = np.zeros(5), np.zeros(5)
    for gradient in GRADIENTS:
        square = 0.99 * square + 0.01 * gradient**2
        expected -= 0.1 * gradient / np.sqrt(square + 0.1)
    assert_allclose(applied_by_two_processes("rmsprop", 0.1), expected, rtol=1e-4)


def test_shared_adam_shares_its_step_count_and_equals_torch():
    expected = torch.zeros(5, requires_grad=True)
    adam = torch.optim.Adam([expected], lr=0.1, eps=1e-3)
    for gradient in GRADIENTS:
        expected.grad = torch.from_numpy(gradient)
        adam.step()
    assert_allclose(applied_by_two_processes("adam", 1e-3), expected.detach(), rtol=1e-4)


@pytest.mark.parametrize("kind", [Adam, RMSProp])
def test_the_norm_is_clipped_before_the_statistics_see_it(kind):
    clipped, small = kind(5), kind(5)
    unit = GRADIENTS[0] / np.linalg.norm(GRADIENTS[0])
    assert_allclose(clipped.delta(100 * unit, 0.1, max_norm=0.5), small.delta(0.5 * unit, 0.1), rtol=1e-5)
    assert_allclose(clipped.state, small.state, rtol=1e-5)


@pytest.mark.parametrize("kind", [Adam, RMSProp])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_non_finite_gradient_never_reaches_the_state(kind, poison):
    optimizer = kind(2)
    with pytest.raises(NonFinite):
        optimizer.delta(np.array([1, poison], np.float32), 0.1)
    assert not optimizer.state.any()
