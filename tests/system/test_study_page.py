"""The manual's worked study runs as it is written."""

import csv
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support.commands import A3C, run

ROOT = Path(__file__).parents[2]


@pytest.mark.system
def test_the_worked_study_runs_and_its_policy_beats_the_controller():
    page = (ROOT / "docs/study.md").read_text()
    shutil.copy(ROOT / "examples/crane.py", ".")
    Path("study.toml").write_text(re.search(r"^```toml\n(.*?)^```", page, re.S | re.M)[1])
    variables = {"PATH": f"{Path(A3C).parent}:{os.environ['PATH']}", "MLFLOW_DISABLE_TELEMETRY": "true"}
    variables = {name: x for name, x in os.environ.items() if not name.startswith("MLFLOW")} | variables
    for command in re.findall(r"^\$ (.*)", page, re.M):
        done = run("-c", command, program=["bash"], env=variables)
        assert "warning" not in done.stderr, command
    assert "Too few seeds to tell" in done.stdout
    with open("comparison.csv", newline="") as file:
        assert [row["runs"] for row in csv.DictReader(file)] == ["2", "2"]
    for name in ("first", "from-log"):
        results = json.loads(run("eval", f"runs/{name}", "--teacher", "crane:controller", "--json").stdout)
        assert results["stage"] == "far" and results["return_mean"] > results["teacher"]["return_mean"]
