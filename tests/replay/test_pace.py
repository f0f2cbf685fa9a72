import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c.learner.replay.pace import SLACK_STEPS, Pace


@settings(derandomize=True, deadline=None)
@given(st.floats(0.001, 16), st.floats(1, 20), st.lists(st.integers(0, 500), max_size=60))
def test_one_side_can_always_go_on_and_the_ratio_stays_in_its_band(low, width, moves):
    pace, steps, updates = Pace(low, low * width), 0, 0
    for new_steps in moves:
        assert pace.may_step or pace.may_update
        if new_steps % 2 and pace.may_step:
            assert updates > low * steps - max(1, low * SLACK_STEPS) - 1e-6
            pace.add_steps(new_steps)
            steps += new_steps
        else:
            updates += pace.take_updates(new_steps)
        assert updates <= low * width * steps + 1e-6


@pytest.mark.parametrize("ratio", [0.01, 0.25, 3])
def test_a_fixed_ratio_is_exact_however_many_steps_come_at_once(ratio):
    pace, updates = Pace(ratio, ratio), 0
    for steps in (1, 1, 1000, 7, 991):
        pace.add_steps(steps)
        while not pace.may_step:
            updates += pace.take_updates(8)
    assert updates + pace.take_updates(10**6) == pytest.approx(2000 * ratio, abs=1)


def test_fast_steps_save_up_no_burst():
    pace = Pace(0.5, 8)
    for _ in range(10_000):
        pace.add_steps(8)
        pace.take_updates(4)
    assert pace.take_updates(10**6) <= 8 * (SLACK_STEPS + 8)
