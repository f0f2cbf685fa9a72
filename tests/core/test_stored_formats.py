"""What a release stored must open in every later one. A release wrote each folder in tests/stored."""

import shutil
from pathlib import Path

import pytest

import a3c


@pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parents[1] / "stored").iterdir()), ids=lambda path: path.name
)
def test_a_stored_run_acts_and_resumes(stored):
    shutil.copytree(stored, "run")
    agent = a3c.load("run")
    assert [agent.act([0, 0, lean, lean]) for lean in (-0.1, 0.1)] == [0, 1]
    finished = a3c.resume("run", steps=21_000)
    assert finished.metrics["steps"] >= 21_000 and finished.metrics["return_mean"] > 40
