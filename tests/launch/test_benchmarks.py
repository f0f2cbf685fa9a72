"""The measuring tools count what happened. Nothing here is timed."""

import json
import sys
from pathlib import Path

import pytest

from support.commands import metrics, run

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
SLOW_VECTOR = "--env support.tasks:slow_vector --wrapper metered_vector:VectorMeter --envs-per-worker 2"


def benchmark(script, *words, **options):
    return run(str(BENCHMARKS / script), *words, program=[sys.executable], **options)


@pytest.mark.parametrize("flags", ["--env metered:Uneven-CartPole-v1", SLOW_VECTOR])
def test_the_meter_agrees_with_the_trainer(flags):
    train = f"-m a3c train {flags} --algo impala --batch 1 --serial --workers 1 --steps 800 --run-dir run"
    race = ["--target", "1", "--window", "5", "--to-end", "--", sys.executable, *train.split()]
    result = json.loads(benchmark("race.py", *race).stdout)
    assert 0 <= result["total_steps"] - metrics()[-1]["steps"] <= 2 * 16  # the rollout that was under way
    assert 0 < result["seconds"] < result["total_s"] and result["final_return"] >= 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["cartpol"], "no such contest"),
        (["--without", "SB3"], "no such entrant"),
        (["--seeds", "0"], "--seeds"),
    ],
)
def test_the_suite_refuses_mistakes_before_it_installs_anything(words, cause):
    assert cause in benchmark("suite.py", *words, expect=2).stderr


@pytest.mark.long
def test_the_suite_scores_a_run_once_and_sums_up():
    words = ("pendulum", "--seeds", 1, 1, "--flags=--steps 100", "--variant", "rewards")
    first, again = (benchmark("defaults.py", *words, "--results", "results") for _ in range(2))
    [line] = map(json.loads, Path("results").read_text().splitlines())
    assert -2000 < line["score"] < -500 and "0 of 1 medians" in first.stdout and again.stdout == first.stdout
