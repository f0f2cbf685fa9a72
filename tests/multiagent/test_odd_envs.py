"""Envs as people really write them."""

import numpy as np
import pytest

import a3c
from support.agents import Nim, Shop

QUICK = {"serial": True, "seed": 0, "steps": 300, "hidden": 8, "quiet": True}


def test_an_agent_that_never_joined_is_in_no_mean():
    run = a3c.train(Shop, **QUICK)
    results = run.evaluate(4, agent="guest")
    assert (
        run.metrics["return_mean"] == 5 and results["returns"] == [5, 5] and results["absent_episodes"] == 2
    )
    with pytest.raises(a3c.RunFailed, match="no agent to score joined"):
        run.evaluate(1, agent="guest")


def test_a_cut_episode_reports_each_agents_last_info():
    line = a3c.train(Shop, max_episode_steps=3, **QUICK).metrics
    assert line["info/host/t"] == line["info/guest/t"] == 3


def test_state_need_not_work_once_all_have_left():
    class Counted(Shop):
        def state(self):
            return np.array([1 / len(self.agents)])

    line = a3c.train(Counted, **QUICK).metrics
    assert (line["return_mean"], line["failed_episodes"]) == (5, 0)


def test_a_state_that_changes_its_shape_is_named():
    class Growing(Shop):
        def state(self):
            return np.zeros(2 + self.t)

    with pytest.raises(a3c.UsageError, match=r"state\(\).*--no-state-critic"):
        a3c.train(Growing, **QUICK)


def test_a_wrapper_that_only_delegates_keeps_the_turns():
    class Delegate:
        def __init__(self):
            self.env = Nim()

        def __getattr__(self, name):
            return getattr(self.env, name)

    assert a3c.train(Delegate, **QUICK).metrics["episodes"]


def test_an_instance_is_refused():
    with pytest.raises(a3c.UsageError, match="not an instance"):
        a3c.train(Shop())


def test_an_opponent_that_would_never_play_gets_a_warning(capsys):
    a3c.train(Nim, opponent="random", **QUICK | {"quiet": False})
    assert "a run without evaluations does not use --opponent" in capsys.readouterr().err
