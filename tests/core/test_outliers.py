"""Statistics that one reading cannot spoil, and that still follow a lasting change."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

from a3c.journal.running_returns import RewardHistory, without_outliers
from a3c.learning.losses import evaluate_rollout
from a3c.policies.normalize import MEAN, VARIANCE, merge
from support.parts import collect


class Feed:
    """Gives a normaliser rollouts of 100 steps, whose first observation is as chosen."""

    def __init__(self):
        _, policy, self.rollout = collect("CartPole-v1", rollout=100, envs_per_worker=1)
        self.normalizer, self.rng = policy.normalizer, np.random.default_rng(0)

    def give(self, rollouts=1, scale=1.0, spike=None):
        for _ in range(rollouts):
            column = self.rollout.observations["observation"][:, 0, 0]
            column[:] = scale * self.rng.standard_normal(101)
            if spike:
                column[50] = spike
            self.normalizer.load(merge(self.normalizer.statistics, self.normalizer.measure(self.rollout)))
        return np.sqrt(self.normalizer.statistics[VARIANCE, 0])


@pytest.mark.parametrize("before", [0, 1, 30])
def test_one_huge_observation_is_named_and_leaves_the_scale_nearly_as_it_was(before, caplog):
    feed = Feed()
    feed.give(before)
    feed.give(spike=1e6)
    assert feed.give(100) == pytest.approx(1, abs=0.3) and abs(feed.normalizer.statistics[MEAN, 0]) < 0.1
    assert caplog.text.count("observation[0] was 1e+06") == 1


def test_a_lasting_change_of_scale_is_followed_within_a_tenth_of_the_steps_before_it():
    feed = Feed()
    feed.give(200)
    assert feed.give(20, scale=1e4) > 1e3


def test_a_flag_that_comes_on_for_the_first_time_is_no_outlier(caplog):
    feed = Feed()
    feed.give(9, scale=0)
    assert feed.give(scale=0, spike=1) == pytest.approx(np.sqrt(1e-3), rel=0.01) and not caplog.text


def test_a_huge_reward_sets_the_scale_only_if_it_keeps_coming():
    def sizes(every):
        history, rewards = RewardHistory(0, 0), np.full((every, 1), 2, np.float32)
        rewards[-1] = -1e9
        for _ in range(6):
            usual, history = without_outliers(rewards, history)
            yield float(np.abs(usual).max())

    assert list(sizes(every=20_000)) == [2] * 6
    assert list(sizes(every=200)) == [2, 2, 2, 1e9, 1e9, 1e9]


def test_rewards_that_are_all_large_are_no_outliers_but_a_larger_one_among_them_is():
    rewards = np.full((32, 1), 1e5, np.float32)
    assert without_outliers(rewards, RewardHistory(0, 0))[0] is rewards
    rewards[3] = 1e12
    assert without_outliers(rewards, RewardHistory(0, 0))[0].max() == 1e5


def test_a_new_workers_first_rewards_are_judged_by_each_other():
    rewards = np.array([[100], [95], [-300], [-40]], np.float32)
    usual, history = without_outliers(rewards, RewardHistory(0, 0))
    assert usual is rewards and history == (300, 0)


def test_a_reward_that_comes_once_in_a_million_steps_is_bounded():
    config, policy, rollout = collect("CartPole-v1")
    statistics = policy.normalizer.measure(rollout)
    statistics[:, -1] = 1e6, 1e-6, 1e-6
    policy.normalizer.load(statistics)
    scaled = evaluate_rollout(
        policy, rollout, dataclasses.replace(config, reward_scale=0.1)
    ).transitions.rewards
    assert_allclose(scaled, 5)


def test_rare_rewards_of_different_sizes_stay_different():
    config, policy, rollout = collect("CartPole-v1", rollout=100, envs_per_worker=1)
    normalizer, scaled = policy.normalizer, {}
    for index in range(1, 2001):  # a score of 10 or 5 after each 10,000 steps
        rollout.rewards[:] = rollout.running_returns[:] = 0
        if index % 100 == 0:
            rollout.rewards[-1] = rollout.running_returns[-1] = score = 10 if index % 200 else 5
            scaled[score] = evaluate_rollout(policy, rollout, config).transitions.rewards.max()
        normalizer.load(merge(normalizer.statistics, normalizer.measure(rollout)))
    assert scaled[10] == pytest.approx(2 * scaled[5], rel=0.1) and scaled[10] < 50
