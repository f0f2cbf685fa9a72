"""DQN's actors play at random while a rare reward is not being found."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c.config.layers import resolve
from a3c.learner.rules.rule_learner import build_learner
from a3c.learning.failures import FailedSteps
from support.parts import collect

ENV = "support.tasks:Task"  # each step is an episode


@pytest.fixture
def learner():
    config = resolve({"env": ENV, "algo": "dqn", "warm_up": 1, "replay_size": 500})
    policy = a3c.NetworkPolicy(config, collect(ENV)[1].spaces)
    learner = build_learner(config, policy, a3c.Adam(policy.layout.size))
    learner.restore(None, Path())
    return learner


def episodes(count, reward):
    rollout = collect(ENV, rollout=count, envs_per_worker=1)[2]
    rewards = np.full_like(rollout.rewards, reward)
    return dataclasses.replace(rollout, rewards=rewards, running_returns=rewards)


def random_actors_after(learner, rollout):
    """Of the first 8."""
    learner.observe(rollout)
    head = learner.policy.head
    head.actor_values, count = learner.actor_values(), 0
    for index in range(8):
        head.actor_index = index
        count += head.epsilon == 1
    return count


def test_half_of_the_actors_search_from_the_fifth_unpaid_episode_until_a_reward(learner):
    for _ in range(2):
        assert random_actors_after(learner, episodes(4, 0)) == 0
        assert random_actors_after(learner, episodes(1, 0)) == 4
        assert random_actors_after(learner, episodes(1, 1)) == 0


def test_none_searches_where_nothing_may_be_the_best_pay(learner):
    learner.observe(episodes(1, -1))
    assert random_actors_after(learner, episodes(20, 0)) == 0


def test_the_cost_of_a_failure_does_not_end_the_search(learner):
    rollout = episodes(8, 0)
    rollout.valid[-1] = False
    resolved = FailedSteps(learner.config).resolve(rollout, learner.policy.normalizer)
    assert resolved.rewards.min() < 0
    assert random_actors_after(learner, resolved) == 4
