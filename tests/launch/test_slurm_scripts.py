import re
import subprocess
from pathlib import Path

import pytest

from a3c.launch.cli import main


def test_a_dry_run_prints_valid_scripts_and_writes_nothing(capsys):
    words = [
        "--env",
        "CartPole-v1",
        "--env-arg",
        "x=it's $(touch ran)",
        "--run-dir",
        "a run",
        "--workers",
        "8",
        "--hosts",
        "3",
    ]
    options = ["--sbatch", "--time=1:00:00", "--learner-sbatch", "gres=gpu:1", "--worker-sbatch", "-p cheap"]
    assert main(["launch", "slurm", "--dry-run", *words, *options, "--setup", "module load solver"]) == 0
    learner, workers = capsys.readouterr().out.split("end of learner.sbatch")
    for script, own, other in ((learner, "--gres=gpu:1", "-p cheap"), (workers, "-p cheap", "--gres=gpu:1")):
        assert f"#SBATCH {own}\n" in script and other not in script
        assert "#SBATCH --time=1:00:00\n" in script and "\nmodule load solver\n" in script
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert "--array=1-3" in workers and "--cpus-per-task=8" in workers and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("words", "cpus"),
    [
        ([], ["2"]),
        (["--backend", "torch", "--eval-every", "1k"], ["5"]),
        (["--learner-sbatch", "cpus-per-task=16"], ["2", "16"]),
        (["--learner-sbatch", "cpus-per-gpu=8"], []),
    ],
)
def test_the_learner_asks_for_the_cpus_that_it_uses(words, cpus, capsys):
    assert main(["launch", "slurm", "--dry-run", "--env", "CartPole-v1", *words]) == 0
    learner, workers = capsys.readouterr().out.split("end of learner.sbatch")
    assert re.findall(r"#SBATCH --cpus-per-task=(\d+)", learner) == cpus and " --workers" not in workers
