"""Relabelled steps are real steps, under goals that their own episode went on to achieve."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c.config.layers import resolve
from a3c.errors import ProtocolError
from a3c.launch.cli import main
from a3c.learner.model import Model
from a3c.learner.replay.file import ReplayFile
from a3c.learner.replay.hindsight import HindsightStore
from a3c.workers.acting import hindsight
from support import goals
from support.commands import metrics
from support.parts import collect, collecting

GAMMA = 0.9
HINDSIGHT = {"extra_settings": {"hindsight": True}, "rollout": 3}


def filled(env, capacity=2000, rollouts=40, lost=(), **env_args):
    with collecting(f"support.goals:{env}", env_args=env_args, **HINDSIGHT) as (_, collector, _):
        spaces = collector.policy.spaces
        store = HindsightStore(ReplayFile(Path("replay.bin"), spaces, capacity, hindsight=True))
        for number in range(rollouts):
            rollout = collector.collect()
            rollout.check(spaces, 3, 0, hindsight=True)
            if number not in lost:
                store.add(rollout)
    return store


def drawn(store, length=1):
    """Each window's position, goal, reward and discount, and the position and goal that it leads to."""
    found = store.sample(20_000, np.random.default_rng(0), gamma=GAMMA, length=length)
    first, last = (
        [part[name][:, 0] for name in ("achieved_goal", "desired_goal")]
        for part in (found.observations, found.next_observations)
    )
    return *first, found.rewards, found.discounts, *last


@pytest.mark.parametrize("ending", ["terminated", "truncated", "raised"])
@pytest.mark.parametrize(("capacity", "lost"), [(2000, ()), (2000, (5, 9, 20)), (17, ())])
def test_each_goal_is_from_the_steps_own_future_and_pays_what_the_env_says(ending, capacity, lost):
    at, goal, reward, discount, next_at, next_goal = drawn(filled("Walk", capacity, 41, lost, ending=ending))
    relabelled, last = goal != goals.UNREACHABLE, at - at % 10 + goals.LENGTH
    assert relabelled.any() and ((goal > at) & (goal <= last))[relabelled].all()
    np.testing.assert_allclose(reward, (goal == at + 1) - (at + 1) % 10 / 100, atol=1e-6)
    ended = (at + 1 == last) & (ending == "terminated")
    np.testing.assert_allclose(discount, GAMMA * ~ended)
    assert (next_at == at + 1)[~ended].all() and (next_goal == goal).all()


def test_four_draws_in_five_are_relabelled_and_the_goals_spread_over_the_future():
    store = filled("Walk", rollouts=7 * 20)
    at, goal, *_ = drawn(store)
    relabelled = goal != goals.UNREACHABLE
    assert store.held == 7 * 20 * 3 * 2 and relabelled.mean() == pytest.approx(0.8, abs=0.02)
    from_the_start = goal[relabelled & (at % 10 == 0)] % 10
    np.testing.assert_allclose(
        np.bincount(from_the_start.astype(int))[1:] / len(from_the_start), 1 / 7, atol=0.06
    )


def test_a_relabelled_window_is_one_step_and_ends_where_the_env_says():
    at, goal, _, discount, next_at, _ = drawn(filled("WalkThatStops"), length=3)
    relabelled = goal != goals.UNREACHABLE
    np.testing.assert_allclose(discount[relabelled], GAMMA * (goal != at + 1)[relabelled])
    assert (next_at == at + 1)[relabelled].all() and (next_at == at + 3)[~relabelled].any()


def test_an_episode_that_goes_on_is_relabelled_in_parts(monkeypatch):
    monkeypatch.setattr(hindsight, "MAX_WAITING_STEPS", 2)
    at, goal, *_ = drawn(filled("Walk", rollouts=2))
    assert set((goal - at)[goal != goals.UNREACHABLE]) == {1, 2}


@pytest.mark.parametrize("env", ["WalkWithNan", "WalkThatRaises"])
def test_a_reward_that_cannot_be_computed_leaves_the_step_its_own_goal(env, caplog):
    _, goal, reward, *_ = drawn(filled(env))
    assert np.isfinite(reward).all() and (goal != goals.UNREACHABLE).any()
    assert caplog.text.count("such steps keep only their own goal") == 1


@pytest.mark.parametrize(
    ("env", "cause"), [("WalkForBatches", "AxisError"), ("WalkWithoutReturn", "of None")]
)
def test_a_compute_reward_that_never_works_ends_the_run(env, cause, capsys):
    flags = f"--env support.goals:{env} --algo dqn --hindsight --workers 1 --steps 900 --replay-size 5k"
    assert main(["train", *flags.split()]) == 2
    assert re.search(f"a3c: compute_reward.*given one step.*{cause}", capsys.readouterr().err)


def scaled_rewards(env, *, outlier=None, **settings):
    _, policy, rollout = collect(f"support.goals:{env}", **HINDSIGHT | {"rollout": 14} | settings)
    if outlier:
        rollout.relabels[0].rewards[0] = outlier
    config = resolve({"env": env, "algo": "dqn", "hindsight": True, "replay_size": 500} | settings)
    model = Model(config, policy.spaces)
    model.start(None, Path(), weights_only=False)
    model.learner.observe(rollout)
    model.policy.normalizer.load(model.policy.normalizer.measure(rollout))
    return model.learner._prepared(next(model.learner._draw_in_groups(8))).rewards


def test_a_reward_that_only_relabels_have_shown_sets_the_scale():
    assert scaled_rewards("WalkWithLargePrize").max() == pytest.approx(10, rel=0.01)


def test_one_outlier_among_relabelled_rewards_sets_no_scale():
    rewards = scaled_rewards("Walk", outlier=-1e6)
    assert rewards.min() == -50 and rewards.max() == pytest.approx(10, rel=0.01)


def test_rewards_that_are_not_to_be_normalized_keep_their_size():
    assert scaled_rewards("WalkWithLargePrize", normalize_rewards=False).max() == pytest.approx(
        1000, rel=0.01
    )


def test_a_reward_that_compute_reward_does_not_give_gets_one_warning(caplog):
    filled("Walk")
    assert not caplog.text
    filled("doubled")
    assert caplog.text.count("a step paid -0.02, but compute_reward gives -0.01") == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda r: {"time": r.time - 5},
        lambda r: {"sequence": r.sequence[1:]},
        lambda r: {"rewards": r.rewards * np.nan},
        lambda r: {"goals": r.goals * np.inf},
        lambda r: {"goals": r.goals[:, :3]},
        lambda r: {"terminated": r.rewards},
    ],
)
def test_bad_relabels_are_refused(change):
    with collecting("support.goals:Walk", **HINDSIGHT | {"rollout": 8}) as (_, collector, envs):
        rollout = collector.collect()
    with pytest.raises(ProtocolError, match="no --hindsight"):
        rollout.check(envs.spaces, 8, 0)
    rollout.relabels = [dataclasses.replace(each, **change(each)) for each in rollout.relabels]
    with pytest.raises(ProtocolError, match="relabel"):
        rollout.check(envs.spaces, 8, 0, hindsight=True)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("CartPole-v1", "the arrays achieved_goal and desired_goal; this env has observation"),
        ("support.goals:WalkWithWideGoals", "goals of one shape"),
        ("support.goals:Line", "compute_reward(achieved_goal, desired_goal, info)"),
        ("support.goals:vector", "does not support vector envs"),
    ],
)
def test_an_env_that_cannot_be_relabelled_is_refused_at_the_start(env, message, capsys):
    assert main(["train", "--env", env, "--algo", "dqn", "--hindsight", "--run-dir", "run"]) == 2
    assert message in capsys.readouterr().err and not Path("run").exists()


def test_the_statistics_cover_the_goals_that_are_learned_from():
    """The env always asks for one goal, by whose deviation of 0 every other would be clipped."""
    finished = a3c.train(goals.Walk, algo="dqn", hindsight=True, steps=80, serial=True, replay_size=500)
    normalizer = a3c.load(finished).policy.normalizer
    reached = np.float32([[11], [12]])
    inputs = normalizer.inputs({"achieved_goal": reached, "desired_goal": reached})["desired_goal"]
    assert -2 < inputs[0, 0] < inputs[1, 0] < 2


@pytest.mark.long
def test_remote_workers_relabel_and_only_real_steps_count(start):
    env = ("--env", "support.goals:BitFlip", "--env-arg", "bits=8")
    flags = ("--algo", "dqn", "--hindsight", "--hidden", 64, "--steps", 8000, "--replay-ratio", 0.5)
    learner = start("learner", *env, *flags, "--listen", "127.0.0.1:0", "--run-dir", "run")
    start("worker", "--connect", "./run", *env, "--workers", 2)
    assert learner.wait() == 0
    last = metrics()[-1]
    assert last["replay_steps"] == last["steps"] == 8000 and last["bad_messages"] == 0
    assert last["info/is_success"] > 0.6
