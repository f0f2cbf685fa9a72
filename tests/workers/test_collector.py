from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from a3c.learning.losses import evaluate_rollout
from a3c.returns import gae
from support.parts import collect, collecting


@pytest.mark.parametrize("terminates", [False, True])
def test_termination_and_truncation_are_told_apart(terminates):
    config, policy, rollout = collect("support.tasks:Counter", env_args={"terminates": terminates})
    assert rollout.observations["observation"][:, 0, 0].tolist() == [0, 1, 2, 3, 4, 0, 1, 2, 3]
    assert np.flatnonzero((rollout.terminated if terminates else rollout.truncated)[:, 0]).tolist() == [4]
    assert rollout.final_observations["observation"].tolist() == ([] if terminates else [[5], [5]])
    steps, final_value = (
        evaluate_rollout(policy, rollout, config).transitions,
        policy.forward({"observation": np.float32([[5]])}).values[0],
    )
    assert steps.discounts[4, 0] * steps.next_values[4, 0] == pytest.approx(
        0 if terminates else 0.99 * final_value, abs=1e-5
    )


def test_an_env_that_reuses_its_array_gives_the_same_rollouts():
    copying, reusing = (
        collect("support.tasks:Counter", env_args={"reuses": reuses})[2] for reuses in (False, True)
    )
    assert_equal(vars(reusing) | {"columns": None}, vars(copying) | {"columns": None})  # sequences are random


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_no_transition_of_a_vector_env_spans_two_episodes(mode):
    with collecting("support.tasks:vector_counter", env_args={"mode": mode}, rollout=7) as (
        _,
        collector,
        envs,
    ):
        rollouts = [collector.collect() for _ in range(3)]
        calls = sum(env.calls for env in envs.pool.instances[0].env.envs)
    assert sum(rollout.steps for rollout in rollouts) == calls == collector.vitals.steps
    for rollout in rollouts:
        counts = rollout.observations["observation"][..., 0]
        following = counts[1:].copy()
        following.T[rollout.truncated.T] = rollout.final_observations["observation"][:, 0]
        assert (following == counts[:-1] + 1)[rollout.valid].all()
    assert {(e.score, e.length, e.info["t"]) for e in collector.take_episodes()} == {(3, 3, 3), (4, 4, 4)}


@pytest.mark.parametrize("recurrent", ["none", "lstm", "gru"])
def test_with_frozen_weights_the_ratios_are_one(recurrent):
    with collecting("support.tasks:Everything", recurrent=recurrent, envs_per_worker=3) as (
        config,
        collector,
        _,
    ):
        policy = collector.policy
        policy.normalizer.load(policy.normalizer.measure(collector.collect()))
        for rollout in [collector.collect() for _ in range(3)]:
            assert rollout.ends.any() and rollout.valid.all() and rollout.state.any() == (recurrent != "none")
            assert_allclose(evaluate_rollout(policy, rollout, config).log_rhos, 0, atol=2e-3)


def test_a_recurrent_policy_bootstraps_with_the_memory_of_the_episode_that_was_cut():
    cut, uncut = (collect("support.tasks:Counter", env_args={"length": n}, recurrent="gru") for n in (5, 99))
    cut, uncut = (
        evaluate_rollout(policy, rollout, config).transitions for config, policy, rollout in (cut, uncut)
    )
    assert_allclose(cut.next_values[4], uncut.values[5], atol=1e-5)


@pytest.mark.parametrize("what", ["raise", "reward", "observation"])
def test_a_failure_cuts_the_episode_at_its_last_good_observation(what, caplog):
    arguments = {"what": what, "every": 4, "length": 99}
    with collecting("support.faulty:Poisoned", env_args=arguments, rollout=6, envs_per_worker=1) as (
        config,
        collector,
        _,
    ):
        rollout = collector.collect()
    rollout.check(collector.policy.spaces, 6, 0)
    assert rollout.valid[:, 0].tolist() == [True, True, True, False, True, True]
    assert rollout.observations["observation"][:, 0, 0].tolist() == [0, 1, 2, 3, 0, 1, 2]
    assert collector.vitals.lost_episodes == 1 and [e.failed for e in collector.take_episodes()] == [True]
    assert "env 0" in caplog.text
    steps = evaluate_rollout(collector.policy, rollout, config).transitions
    assert gae(*steps, lam=1)[2:4, 0] == pytest.approx(
        [1 + 0.99 * steps.values[3, 0] - steps.values[2, 0], 0], abs=1e-5
    )


@pytest.mark.parametrize("what", ["raise", "reward", "observation"])
def test_a_vector_envs_failure_is_contained_too(what):
    with collecting("support.faulty:poisoned_vector", env_args={"what": what}, rollout=40) as (
        _,
        collector,
        _,
    ):
        rollout = collector.collect()
    rollout.check(collector.policy.spaces, 40, 0)
    episodes = collector.take_episodes()
    assert collector.vitals.lost_episodes == sum(episode.failed for episode in episodes) > 0
    assert {(episode.score, episode.length) for episode in episodes if not episode.failed} == {(7, 7)}


def test_lives_and_clipping_shape_the_learning_but_not_the_score():
    with collecting("support.tasks:Lives", life_loss=True, clip_rewards=True, rollout=6) as (
        config,
        collector,
        _,
    ):
        rollout = collector.collect()
    assert rollout.terminated[:, 0].tolist() == [False, True] * 3
    assert (evaluate_rollout(collector.policy, rollout, config).transitions.rewards == 1).all()
    assert [(episode.score, episode.length) for episode in collector.take_episodes()] == [(600, 6)] * 2


def test_atari_counts_lives_but_scores_whole_raw_games():
    with collecting(
        "ALE/SpaceInvaders-v5", atari=True, life_loss=True, network="linear", envs_per_worker=1, rollout=50
    ) as (_, collector, _):
        collector.policy.network.load(0 * collector.policy.network.parameters)
        rollouts = []
        while not (episodes := collector.take_episodes()):
            rollouts.append(collector.collect())
    rewards, deaths = (
        np.concatenate([getattr(r, name) for r in rollouts])[: episodes[0].length]
        for name in ("rewards", "terminated")
    )
    assert rewards.max() > 1 and episodes[0].score == rewards.sum() and deaths.sum() == 3


def test_masks_of_a_vector_env_are_applied():
    _, _, rollout = collect("support.tasks:vector_masked", rollout=30)
    assert rollout.steps == 30 and (rollout.actions[rollout.valid] != 2).all()


def test_wrappers_arguments_and_a_step_limit_reach_the_env():
    settings = {"wrappers": "gymnasium.wrappers:TimeAwareObservation", "env_args": "sutton_barto_reward=true"}
    _, _, rollout = collect("CartPole-v1", max_episode_steps=3, **settings)
    assert rollout.final_observations["observation"][:, 4].tolist() == [3] * 4 and not rollout.rewards.any()


def test_an_ids_native_vector_env_is_used_on_request():
    _, _, rollout = collect("CartPole-v1", vector=True, envs_per_worker=5, max_episode_steps=3)
    assert rollout.valid.tolist() == ([[True] * 5] * 3 + [[False] * 5]) * 2


def test_rebuilding_one_env_ends_its_simulator_and_spares_its_siblings():
    with collecting("support.faulty:Fragile", env_args={"child": True, "pause": 1e-6}) as (
        _,
        collector,
        envs,
    ):
        first, second = (instance.env.child for instance in envs.pool.instances)
        Path("raise").touch()
        collector.collect()
        alive = [child.poll() is None for child in (first, second)]
        for instance in envs.pool.instances:
            instance.env.child.kill()
    assert alive == [False, True]
