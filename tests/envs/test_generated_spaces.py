"""For any spaces, `check` passes exactly when `train` runs, and every action that is sent is legal."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import a3c
from a3c.launch.cli import main
from support.generated import Generated

SHAPES = st.sampled_from([(), (1,), (3,), (2, 2), (8, 9)])
DISCRETE = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-3, 3)),
    st.builds(spaces.MultiDiscrete, st.sampled_from([[2], [3, 1], [[2, 3], [3, 2]]])),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
)
BOXES = st.one_of(
    st.builds(
        lambda bounds, shape, dtype: spaces.Box(*bounds, shape, dtype),
        st.sampled_from(
            [(-1, 1), (0.1, 0.3), (5, 5), (0, np.inf), (-np.inf, np.inf), (0, 1e-9), (-1e9, 1e9)]
        ),
        SHAPES,
        st.sampled_from([np.float32, np.float64]),
    ),
    st.builds(
        spaces.Box, st.just(0), st.just(1), SHAPES, st.sampled_from([np.uint8, np.int64, np.float16, bool])
    ),
)
UNSUPPORTED = st.sampled_from([spaces.Text(3), spaces.Sequence(spaces.Discrete(2))])
SPACES = st.recursive(
    st.one_of(DISCRETE, DISCRETE, BOXES, BOXES, UNSUPPORTED),
    lambda parts: st.one_of(
        st.builds(spaces.Tuple, st.lists(parts, max_size=3)),
        st.builds(
            lambda named: spaces.Dict(list(named.items())), st.dictionaries(st.sampled_from("zam"), parts)
        ),
    ),
    max_leaves=4,
)


@pytest.mark.long
@settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
@given(SPACES, SPACES)
def test_check_and_train_agree(observed, acted):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "spaces")).write_bytes(pickle.dumps((observed, acted)))
        flags = ["--env", "support.generated:Generated", "--env-arg", f"path={path}"]
        passes = main(["check", *flags, "--steps", "12"]) == 0
        try:
            a3c.train(Generated, env_args={"path": str(path)}, steps=40, batch=16, rollout=8, serial=True)
        except a3c.UsageError:
            assert not passes
        else:
            assert passes
