import sys
from pathlib import Path

import pytest

import a3c
from support.commands import run

EXAMPLES = Path(__file__).parents[2] / "examples"


def script(name, *words):
    return run(EXAMPLES / name, *words, program=[sys.executable]).stdout


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.mark.long
def test_reinforce_learns():
    assert float(script("reinforce.py").split()[-1]) > 150


def test_the_deterministic_policy_gradient_finds_the_known_gain():
    learned, known = (
        [float(word) for word in line.split()[2:]] for line in script("linear_quadratic.py").splitlines()
    )
    assert learned == pytest.approx(known, abs=0.01) and min(map(abs, known)) > 0.1


@pytest.mark.long
def test_optuna_searches():
    assert "best: {'lr':" in script("optuna_search.py", 2)


@pytest.mark.parametrize(
    "own",
    [{"algo": "own_rule:WeightedRegression"}, {"algo": "impala", "model": "custom_model:Gated"}],
)
def test_an_own_rule_or_model_learns(importable, own):
    assert (
        a3c.train("CartPole-v1", batch=256, lr=2e-3, steps="1M", target_return=100, **own).outcome == "target"
    )


def test_an_own_algorithm_learns_and_keeps_its_setting_across_a_resume(importable):
    first = a3c.train("CartPole-v1", algo="own_algorithm:ELITE", elite_share=0.4, steps=1000)
    finished = a3c.resume(first, steps="1M", target_return=100)
    assert finished.outcome == "target" and finished.metrics["elite_share"] == pytest.approx(0.4, abs=0.02)


@pytest.mark.long
def test_the_external_simulator_trains(importable):
    finished = a3c.train("external_simulator:Heater", workers=2, steps="200k", target_return=-25)
    assert finished.outcome == "target" and 15 < finished.metrics["info/celsius"] < 27


@pytest.mark.long
def test_hindsight_reaches_a_goal_that_random_play_never_finds(importable):
    finished = a3c.train("goals:Reach", algo="sac", hindsight=True, steps="10k", workers=2)
    assert finished.metrics["info/is_success"] > 0.8
