"""A new worker goes on with the rollout of one that died, and loses only the step that was under way."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from a3c.config.settings import Config
from a3c.journal.file import Journal, journal_path
from a3c.journal.reading import leftovers
from a3c.learner.intake.forming import FormingBatch
from a3c.learning.losses import evaluate_rollout
from support.parts import collecting

PATH = journal_path(Path(), 0)
COUNTER = "support.tasks:Counter"


class Death(BaseException):
    """Nothing in a worker handles it, so the journal is left as by a crash."""


def die_at(env, method, call):
    calls, real = iter(range(1, 10**6)), getattr(env, method)

    def dying(*arguments, **options):
        if next(calls) == call:
            raise Death
        return real(*arguments, **options)

    setattr(env, method, dying)


def after_death(method, call, *, env=0, env_failed=True, name=COUNTER, **settings):
    settings = {"env_args": {"length": 3}, "rollout": 6, "journal": PATH} | settings
    with collecting(name, **settings) as (_, collector, envs), pytest.raises(Death):
        die_at(envs.pool.instances[env].env, method, call)
        collector.collect()
    Journal.open(PATH, envs.spaces).interrupt(env_failed=env_failed)
    with collecting(name, **settings) as (config, collector, _):
        rollout, episodes, following = collector.collect(), collector.take_episodes(), collector.collect()
    rollout.check(envs.spaces, 6, collector.policy.network.state_size)
    log_rhos = evaluate_rollout(collector.policy, rollout, config).log_rhos
    assert_allclose(log_rhos[rollout.valid], 0, atol=1e-4)
    return rollout, episodes, following


def picture(rollout):
    """A line per env: `.` goes on, `|` is truncated, `T` terminates, `x` failed, and `_` is no step."""
    failed = rollout.terminated & ~rollout.valid
    marks = np.select([failed, ~rollout.valid, rollout.truncated, rollout.terminated], [*"x_|T"], ".")
    return ["".join(column) for column in marks.T]


@pytest.mark.parametrize("settings", [{}, {"recurrent": "gru"}], ids=["lean", "general"])
@pytest.mark.parametrize(("env_failed", "expected"), [(True, "..|.x."), (False, "..|._.")])
def test_only_a_death_that_is_the_envs_doing_is_a_failure(env_failed, expected, settings):
    rollout, episodes, _ = after_death("step", 5, env_failed=env_failed, envs_per_worker=1, **settings)
    assert picture(rollout) == [expected]
    assert rollout.observations["observation"][:, 0, 0].tolist() == [0, 1, 2, 0, 1, 0, 1]
    assert rollout.rewards[:, 0].tolist() == [1, 1, 1, 1, 0, 1]
    assert [(e.score, e.failed) for e in episodes] == [(3, False), *[(0, True)] * env_failed]


def test_the_envs_that_stepped_before_the_one_that_crashed_keep_their_step():
    rollout, episodes, _ = after_death("step", 2, env=1, envs_per_worker=3)
    assert picture(rollout) == [".|..|.", ".x..|.", "._..|."]
    assert rollout.final_observations["observation"][:, 0].tolist() == [2, 3, 3, 3]
    assert sum(episode.failed for episode in episodes) == 1


@pytest.mark.parametrize("terminates", [False, True])
def test_a_crash_in_a_reset_keeps_the_step_before_it_and_blames_none(terminates):
    arguments = {"length": 3, "terminates": terminates}
    rollout, episodes, _ = after_death("reset", 1, envs_per_worker=1, env_args=arguments)
    assert picture(rollout) == ["..T..T" if terminates else "..|..|"]
    assert [episode.score for episode in episodes] == [3, 3]


def test_a_crash_in_a_vector_env_fails_every_copy():
    name = "support.faulty:poisoned_vector"
    rollout, _, _ = after_death("step", 3, name=name, env_args={"what": "raise"})
    assert picture(rollout) == ["..x...", "..x..."]


def test_nonsense_from_one_env_just_before_anothers_crash_is_not_learned():
    arguments = {"what": "observation", "every": 4, "length": 99}
    rollout, _, _ = after_death("step", 4, env=1, name="support.faulty:Poisoned", env_args=arguments)
    assert picture(rollout) == ["...x..", "...x.."]


def test_a_stop_finds_the_steps_of_an_unfinished_rollout_and_penalises_none():
    with collecting(COUNTER, envs_per_worker=1, journal=PATH) as (_, collector, envs), pytest.raises(Death):
        die_at(envs.pool.instances[0].env, "step", 7)
        collector.collect()
    Journal.open(PATH, envs.spaces).interrupt(env_failed=True)
    [delivery] = leftovers(Path(), Config(env=COUNTER, workers=2), envs.spaces, lease=9)
    assert picture(delivery.rollout) == ["....|._"] and delivery.episode_count == 1


@pytest.mark.parametrize("env", ["support.tasks:Everything", "Pendulum-v1"])
def test_short_rollouts_are_put_together_as_the_long_one_would_have_been(env):
    def batch(pieces, max_age):
        forming = FormingBatch(12)
        with collecting(env, rollout=12, max_episode_steps=4) as (_, collector, _):
            for _ in range(pieces):
                forming.add(collector.collect(max_age=max_age))
        return forming.joined()

    whole, pieced = batch(2, np.inf), batch(24, 0)
    assert whole.truncated.any() and pieced.valid.shape == (12, 4)
    assert_allclose(pieced.log_probs, whole.log_probs, atol=1e-5)
    different = {"log_probs": None, "columns": None}
    assert_equal(vars(pieced) | different, vars(whole) | different)
