"""What a failed step is worth, and what failed episodes do to a target."""

import numpy as np
import pytest

import a3c
from a3c.data.rollout import Episode
from a3c.learner.scores.episodes import RecentEpisodes, hosts_agree
from a3c.learning.failures import FailedSteps, FailureRewardCheck
from a3c.learning.gae import gae
from a3c.learning.losses import evaluate_rollout
from a3c.storage.checkpoint import Counters
from support.parts import collect, collecting


def resolved(**settings):
    """Each env is truncated at its third step, and fails at its fifth."""
    arguments = {"what": "reward", "every": 5, "length": 3}
    config, policy, rollout = collect("support.faulty:Poisoned", env_args=arguments, rollout=8, **settings)
    rollout = FailedSteps(config).resolve(rollout, policy.normalizer)
    rollout.check(policy.spaces, 8, 0)
    steps = evaluate_rollout(policy, rollout, config).transitions
    return rollout, steps.values[4], steps.values[4] + gae(*steps, lam=1)[4]


def test_by_default_it_is_worth_less_than_the_state_that_it_began_from():
    rollout, value, worth = resolved()
    assert worth == pytest.approx(-2 + 0.99 * value, abs=1e-5) and rollout.valid.all()
    assert rollout.final_observations["observation"][:, 0].tolist() == [3, 1, 3] * 2


def test_it_looks_worse_than_going_on_even_to_a_critic_that_has_not_learned_of_negative_rewards():
    arguments = {"what": "reward", "every": 30, "length": 100}
    config, policy, rollout = collect("support.faulty:Poisoned", env_args=arguments, rollout=32)
    rollout.rewards[rollout.valid] = -2
    policy.network.load(np.zeros(policy.layout.size, np.float32))
    steps = evaluate_rollout(
        policy, FailedSteps(config).resolve(rollout, policy.normalizer), config
    ).transitions
    advantages = gae(*steps, lam=config.gae_lambda)
    assert (advantages[29] < advantages[:29].min(axis=0)).all()


def test_a_batch_that_holds_only_the_failure_takes_its_cost_from_earlier_ones():
    arguments = {"what": "reward", "every": 5}
    with collecting("support.faulty:Poisoned", env_args=arguments, rollout=1) as (config, collector, _):
        failed_steps = FailedSteps(config)
        for _ in range(5):
            rollout = collector.collect()
            rollout.rewards[rollout.valid] = -500
            learned = failed_steps.resolve(rollout, collector.policy.normalizer)
    assert not rollout.steps and learned.rewards.tolist() == [[-1000, -1000]]


@pytest.mark.parametrize(
    ("terminates", "reward", "worth"), [(False, -400, "-1000"), (False, -2000, None), (True, -400, None)]
)
def test_a_failure_reward_that_makes_failing_pay_is_named(terminates, reward, worth, caplog):
    arguments = {"length": 20, "terminates": terminates}
    config, _, rollout = collect(
        "support.tasks:Counter", env_args=arguments, rollout=100, failure_reward=reward
    )
    rollout.rewards[:] = -10
    check = FailureRewardCheck(config)
    for _ in range(10):
        check.note(rollout)
    assert len(caplog.messages) == bool(worth)
    assert all(f"going on is worth about {worth}." in message for message in caplog.messages)


def test_a_failure_reward_is_all_that_it_is_worth():
    rollout, _, worth = resolved(failure_reward=-7)
    assert worth == pytest.approx([-7, -7], abs=1e-5) and rollout.terminated[4].all()


def test_an_ignored_one_is_no_step():
    rollout, value, worth = resolved(on_failure="ignore")
    assert worth == pytest.approx(value) and not (rollout.valid[4].any() or rollout.terminated.any())


def recent(scores, failed=0):
    episodes = RecentEpisodes(Counters())
    episodes.add(
        [Episode(score, 10) for score in scores] + [Episode(0, 1, failed=True)] * failed, len(scores)
    )
    return episodes


@pytest.mark.parametrize(("score", "target"), [(12, 10), (-8, -10)])
def test_no_target_is_reached_on_survivors_alone(score, target):
    assert recent([score] * 100).reach(target) and recent([score] * 100, failed=5).reach(target)
    flattering = recent([score] * 100, failed=50)
    assert flattering.survivors_reach(target) and not flattering.reach(target)
    assert flattering.report() == {
        "return_mean": score,
        "length_mean": 10,
        "episodes": 100,
        "failed_episodes": 0.5,
    }
    assert RecentEpisodes(flattering.counters()).failed_share == 0.5


def test_no_target_is_reached_on_one_episode_or_one_host():
    assert not recent([5] * 99 + [1e9]).reach(9)
    assert not hosts_agree([[1e6] * 20, [4, 6] * 10], 9)
    assert hosts_agree([[10] * 20, [8, 10] * 10, []], 9.2) and hosts_agree([[], [10]], 9)


def test_a_return_is_poor_if_it_is_short_of_the_target_or_no_better_than_at_first():
    assert recent([4, 6] * 200).is_poor(None) and not recent([4, 6] * 50 + [10] * 100).is_poor(None)
    assert recent([4, 6] * 50 + [10] * 100).is_poor(20) and not recent([10] * 300).is_poor(10)


def test_a_failure_reward_that_clipping_would_change_is_refused():
    with pytest.raises(a3c.UsageError, match="--clip-rewards would cut --failure-reward"):
        a3c.Config(clip_rewards=True, failure_reward=-1000)
