"""The lean collector must be the general one in all but speed."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from a3c.learning.losses import evaluate_rollout
from a3c.workers.acting.collector import Collector
from a3c.workers.acting.lone_env import LoneEnvCollector
from a3c.workers.vitals import Phase
from support import tasks
from support.parts import collecting


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {}),
        ("CartPole-v1", {"network": "linear", "normalize_observations": False}),
        ("Pendulum-v1", {"max_episode_steps": 9}),
        ("Pendulum-v1", {"sigma": "output", "hidden": (7, 6, 5)}),
        ("support.tasks:Mixed", {}),
        ("support.tasks:Scaled", {"env_args": {"offset": 1000}}),
        ("support.tasks:Counter", {"env_args": {"length": 999}}),  # soon past the normaliser's clip
        *(("support.tasks:Awkward", {"env_args": {"kind": kind}}) for kind in tasks.AWKWARD),
    ],
)
def test_it_acts_as_the_policy_does(env, settings):
    with collecting(env, envs_per_worker=1, rollout=20, **settings) as (config, collector, _):
        policy = collector.policy
        policy.normalizer.load(policy.normalizer.measure(collector.collect()))
        rollouts = [collector.collect() for _ in range(5)]
    assert isinstance(collector, LoneEnvCollector)
    for rollout in rollouts:
        rollout.check(policy.spaces, 20, 0)
        assert rollout.valid.all()
        assert_allclose(evaluate_rollout(policy, rollout, config).log_rhos, 0, atol=1e-3)


def test_it_samples_with_the_policys_probabilities():
    with collecting(
        "support.tasks:Counter", env_args={"blind": True}, envs_per_worker=1, rollout=4000
    ) as parts:
        collector = parts[1]
        collector.policy.update_parameters({"policy_head.bias": np.float32([0, 1.5])})
        rollout = collector.collect()
    chance = collector.policy.get_action_distribution(np.zeros((1, 1))).probs[0, 1]
    assert rollout.actions.mean() == pytest.approx(chance, abs=0.03) and chance > 0.7


@pytest.mark.parametrize("what", ["raise", "reward", "observation"])
def test_it_keeps_the_same_books_through_failures(what):
    def books(kind):
        arguments = {"what": what, "every": 17}
        with collecting(
            "support.faulty:Poisoned", env_args=arguments, envs_per_worker=1, rollout=30
        ) as parts:
            config, collector, envs = parts
            vitals = collector.vitals
            rollout = kind(config, collector.policy, envs, np.random.default_rng(0), vitals).collect()
        counts = vitals.steps, vitals.ticks, vitals.lost_episodes
        return (
            vars(dataclasses.replace(rollout, actions=None, log_probs=None, columns=None)),
            envs.scores.take_ended(),
            counts,
        )

    assert_equal(books(LoneEnvCollector), books(Collector))


def test_it_tells_the_simulators_time_from_its_own():
    with collecting("support.faulty:Fragile", env_args={"pause": 0.05}, envs_per_worker=1) as (
        _,
        collector,
        _,
    ):
        collector.collect()
    seconds = collector.vitals.seconds
    assert seconds[Phase.SIMULATOR] >= 8 * 0.05 and seconds[Phase.INFERENCE] > 0


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("support.tasks:Masked", {}),
        ("support.tasks:Lives", {"life_loss": True}),
        ("support.tasks:Everything", {}),
        ("FrozenLake-v1", {}),
        ("CartPole-v1", {"vector": True}),
        ("CartPole-v1", {"recurrent": "gru"}),
    ],
)
def test_other_lone_envs_get_the_general_collector(env, settings):
    with collecting(env, envs_per_worker=1, **settings) as (_, collector, _):
        assert type(collector) is Collector and collector.collect().steps
