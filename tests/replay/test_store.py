"""The replay gives back exactly what took place, whatever the episodes and however the ring wraps."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import a3c
from a3c.data.gym_spaces import read_spaces
from a3c.learner.replay.file import HEADER_BYTES, ReplayFile
from a3c.learner.replay.store import ReplayStore
from support.parts import collecting
from support.tasks import box

SPACES = read_spaces(box(1), Discrete(2))
PATH, GAMMA = Path("replay.bin"), 0.9


class History:
    """Makes rollouts in which every observation is a number of its own, and notes what each step did."""

    def __init__(self, seed, envs, trouble=0.3):
        self.rng, self.envs, self.trouble, self.count = np.random.default_rng(seed), envs, trouble, 0
        self.steps, self.current, self.sequence = {}, {}, {}

    def fresh(self):
        self.count += 1
        return self.count

    def rollout(self, worker, length):
        grid = length, self.envs
        kinds = self.rng.choice(4, grid, p=[1 - self.trouble, *[self.trouble / 3] * 3])
        terminated, truncated, failed = (kinds == kind for kind in (1, 2, 3))
        rewards, actions = self.rng.normal(0, 2, grid).astype("f4"), self.rng.integers(2, size=grid)
        seen, finals = np.zeros((length + 1, self.envs, 1), "f4"), []
        for env in range(self.envs):
            seen[0, env] = self.current.get((worker, env)) or self.fresh()
            for t in range(length):
                following = seen[t + 1, env] = self.fresh()
                if truncated[t, env]:
                    finals.append(following := self.fresh())
                if not failed[t, env]:
                    self.steps[seen[t, env, 0]] = (
                        actions[t, env],
                        rewards[t, env],
                        following,
                        terminated[t, env],
                    )
            self.current[worker, env] = seen[-1, env, 0]
        self.sequence[worker] = self.sequence.get(worker, 10**6 * (10 * worker + np.arange(self.envs))) + 1
        return a3c.Rollout(
            {"observation": seen},
            {"observation": np.float32(finals).reshape(-1, 1)},
            np.zeros((self.envs, 0), "f4"),
            actions[..., None].astype("f4"),
            0 * rewards,
            rewards,
            rewards,
            terminated,
            truncated,
            ~failed,
            {"sequence": self.sequence[worker]},
        )

    def windows(self, start, length):
        """The literal sums from this observation, over 1 step, 2 steps, and so on while there are any."""
        total, at = 0.0, start
        for k in range(length):
            if at not in self.steps:
                return
            _, reward, at, terminated = self.steps[at]
            total += GAMMA**k * reward
            yield (total, 0, None) if terminated else (total, GAMMA ** (k + 1), at)
            if terminated:
                return


def store_of(capacity):
    return ReplayStore(ReplayFile(PATH, SPACES, capacity))


def drawn(store, length, count=2000):
    found = store.sample(count, np.random.default_rng(0), gamma=GAMMA, length=length)
    first, last = (part["observation"][:, 0] for part in (found.observations, found.next_observations))
    for start, action, total, discount, end in zip(
        first, found.actions[:, 0], found.rewards, found.discounts, last, strict=True
    ):
        yield start, action, pytest.approx((total, discount, end if discount else None), abs=1e-4)


@pytest.mark.parametrize("length", [1, 3])
def test_each_window_is_the_literal_sum_and_every_step_is_drawn(length):
    history, store = History(0, envs=2), store_of(1000)
    for _ in range(10):
        parts = [history.rollout(worker, 4) for worker in range(3)]
        store.add(a3c.Rollout.join(parts))
    starts = set()
    for start, action, window in drawn(store, length, 4000):
        starts.add(start)
        assert action == history.steps[start][0] and window == [*history.windows(start, length)][-1]
    assert starts == history.steps.keys() and store.held == len(starts)


@pytest.mark.parametrize("capacity", [24, 37, 100])
def test_windows_stay_true_as_the_ring_wraps_and_rollouts_are_short_or_lost(capacity):
    history, store = History(capacity, envs=3), store_of(capacity)
    for turn in range(60):
        workers = history.rng.choice(4, 2, replace=False, p=[0.45, 0.3, 0.2, 0.05])
        parts = [history.rollout(worker, history.rng.integers(1, 6)) for worker in workers]
        if turn % 7 != 3:
            store.add(a3c.Rollout.join(parts))
        for start, _, window in drawn(store, 3, 20):
            assert window in [*history.windows(start, 3)]
        assert store.held == store_of(capacity).held


def test_a_collectors_observations_are_stored_once_and_images_as_bytes():
    with collecting("support.stored:Lamp", rollout=3, network="linear") as (_, collector, _):
        file = ReplayFile(PATH, collector.policy.spaces, 1000)
        store = ReplayStore(file)
        for _ in range(10):
            store.add(collector.collect())
    assert store.held == file.cursor == 60  # every episode terminates, so each observation begins a step
    assert file.rows.itemsize < 64 * 64 + 32


def test_rewards_are_clipped_step_by_step():
    store, rollout = store_of(100), History(0, envs=1, trouble=0).rollout(0, 2)
    store.add(dataclasses.replace(rollout, rewards=np.float32([[5], [-0.5]])))
    found = store.sample(50, np.random.default_rng(0), gamma=1, length=2, clip=True)
    assert set(found.rewards.tolist()) == {0.5, -0.5}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: b"x" + data[1:],
        lambda data: data[:HEADER_BYTES] + b"\x7f" * (len(data) - HEADER_BYTES),
    ],
)
def test_a_damaged_file_gets_a_warning_and_starts_empty(spoil, caplog):
    store_of(100).add(History(0, envs=2).rollout(0, 8))
    assert store_of(100).held and not caplog.text
    PATH.write_bytes(spoil(PATH.read_bytes()))
    assert store_of(100).held == 0 and "is damaged" in caplog.text


@pytest.mark.parametrize("field", ["reward", "action", "observation"])
def test_a_stored_number_that_is_not_finite_counts_as_damage(field, caplog):
    store_of(100).add(History(0, envs=2, trouble=0).rollout(0, 8))
    ReplayFile(PATH, SPACES, 100).rows[field][3] = np.nan
    assert store_of(100).held == 0 and "not finite" in caplog.text


def test_so_does_one_in_an_observation_that_no_step_began_from(caplog):
    store_of(100).add(History(0, envs=1, trouble=0).rollout(0, 8))
    ReplayFile(PATH, SPACES, 100).rows["observation"][8] = np.nan
    assert store_of(100).held == 0 and "not finite" in caplog.text


def test_a_newer_format_is_refused_and_kept():
    store_of(100)
    PATH.write_bytes(data := PATH.read_bytes().replace(b"a3c-rply\x01", b"a3c-rply\x04"))
    with pytest.raises(a3c.UsageError, match="format 4"):
        store_of(100)
    assert PATH.read_bytes() == data


def test_an_earlier_stages_steps_drop_out_of_the_draws_one_for_one():
    store, history = ReplayStore(ReplayFile(PATH, SPACES, 1000)), History(0, envs=1, trouble=0)

    def drawn_after(steps):
        store.add(history.rollout(0, steps))
        drawn = store.sample(5000, np.random.default_rng(0), gamma=GAMMA, length=1, clip=False)
        return sorted(set(drawn.observations["observation"].ravel().tolist()))

    assert drawn_after(100) == list(range(1, 101))
    store.begin_stage()
    assert drawn_after(30) == list(range(31, 131))
    assert drawn_after(200)[0] in (101, 102)  # the last row of a rollout is also the first of the next
