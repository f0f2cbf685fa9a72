"""Simulators in other languages, as real processes."""

import json
import resource
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import a3c
from a3c.launch.cli import main
from a3c.workers import linux
from support import program
from support.commands import address, checkpoints, metrics, run, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


def command(*words):
    return shlex.join([sys.executable, "-S", program.__file__, *words])


@pytest.mark.parametrize(
    "build",
    [
        pytest.param("cc -O2 -o tank {}/tank.c -lm", marks=pytest.mark.long),
        pytest.param("gfortran -O2 -o tank {}/tank.f90", marks=pytest.mark.system),
    ],
)
def test_an_example_program_reaches_the_score_of_its_python_twin(build, monkeypatch):
    subprocess.run([word.format(EXAMPLES / "programs") for word in build.split()], check=True)
    monkeypatch.syspath_prepend(EXAMPLES / "programs")
    settings = {"steps": "20k", "workers": 2, "seed": 0}
    runs = a3c.train(program="./tank", **settings), a3c.train("tank:Tank", **settings)
    own, twin = (finished.evaluate(200)["return_mean"] for finished in runs)
    assert own == pytest.approx(twin, abs=0.25) and twin > -0.8


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (
            "flush",
            'must flush its output after each line; this came only as it ended; the program wrote "a3c obs',
        ),
        ("count", "expected 5 values (REWARD TERMINATED TRUNCATED and 2 observations), but there are 4"),
        ("comma", '"0,5" has a decimal comma'),
        ("wrap", "a line was wrapped"),
        ("newline", 'must end in a newline; the program wrote "a3c result'),
        (
            "prefix",
            'has not written and flushed "a3c result" in answer to "step"; its last line was "result ',
        ),
        ("long", "a line may have 16 MB at most"),
        ("exit", 'exited with status 1 before it wrote "a3c result" in answer to "step"'),
    ],
)
@pytest.mark.long
def test_check_and_train_name_a_mistake_alike(mistake, said, capsys):
    for words in (["check"], ["train", "--workers", "1"]):
        assert main([*words, "--program", command(mistake)]) in (1, 2)
        shown = "".join(capsys.readouterr())
        assert said in shown and "Traceback" not in shown


@pytest.mark.parametrize("habit", ["loose", "slow"])
def test_fortrans_numbers_crlf_extra_spaces_and_a_slow_answer_are_no_mistakes(habit, capsys):
    assert main(["check", "--program", command(habit), "--steps", "5"]) == 0
    assert "starting" in capsys.readouterr().err


def test_the_command_is_words_and_the_program_gets_a_folder_an_index_and_a_log():
    words = ["two words", "$HOME", "; touch ran", "*", "100%"]
    finished = a3c.train(program=command("arguments", *words), steps=2000, workers=2, run_dir="run")
    assert Path("arguments").read_text() == repr([*words, []]) and not Path("ran").exists()
    assert 0 <= finished.metrics["info/index"] <= 1
    assert Path("run/env-output.txt").read_text() == "starting up\n" * 3


@pytest.mark.long
def test_it_learns_through_a_crash_every_200_steps_and_leaves_no_process(start):
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    trained = start(
        "train", "--program", command("crashes"), "--steps", "8k", "--workers", 2, "--run-dir", "run"
    )
    assert trained.wait() == 0 and "was killed (Aborted)" in trained.output
    assert metrics()[-1]["return_mean"] > 9 and metrics()[-1]["failed_episodes"] < 0.2
    trained.leaves_nothing()


def test_closing_it_ends_the_children_that_it_left():
    before = set(psutil.Process().children(recursive=True))
    with a3c.ProgramEnv(command("crashes")):
        started = {process.pid for process in set(psutil.Process().children(recursive=True)) - before}
    assert len(started) == 2
    wait_until(lambda: not linux.running(started))


@pytest.mark.long
def test_a_hang_is_ended_as_for_any_env(start):
    trained = start(
        "train", "--program", command("hangs"), "--steps", 600, "--workers", 1, "--env-timeout", 2
    )
    assert trained.wait() == 0 and "hung for 2 s" in trained.output
    trained.leaves_nothing()


@pytest.mark.long
def test_its_run_resumes_evaluates_and_exports_and_a_bare_checkpoint_runs_nothing_unasked():
    own = command("arguments")
    run("train", "--program", own, "--steps", "4k", "--workers", 1, "--run-dir", "run")
    run("resume", "run", "--steps", "8k")
    assert json.loads(run("eval", "run", "--json").stdout)["return_mean"] == 10
    assert main(["export", "run", "-o", "policy.onnx"]) == 0
    shutil.copy(checkpoints()[-1], "lone.safetensors")
    Path("arguments").unlink()
    assert f"add --program {shlex.quote(own)}" in run("eval", "lone.safetensors", expect=2).stderr
    assert "add --program" in run("eval", "lone.safetensors", "--env", "", expect=2).stderr
    assert not Path("arguments").exists()
    assert "mean return 10" in run("eval", "lone.safetensors", "--program", command()).stdout


def test_a_remote_worker_runs_only_the_program_that_its_user_names(start):
    own, attach = command("arguments"), ("worker", "--connect", "./run", "--workers", 1)
    learner = start(
        "learner", "--program", own, "--listen", "127.0.0.1:0", "--steps", 1000, "--run-dir", "run"
    )
    wait_until(address)
    assert f"add --program {shlex.quote(own)}" in run(*attach, expect=2).stderr
    assert not Path("arguments").exists()
    run(*attach, "--program", own)
    assert learner.wait() == 0 and Path("arguments").exists()


def test_no_env_argument_can_choose_a_program(capsys):
    assert main(["check", "--env", "a3c:ProgramEnv", "--env-arg", "command=touch ran"]) == 2
    assert not Path("ran").exists()


def test_slurms_workers_are_given_the_program():
    script = run("launch", "slurm", "--program", "./sim --mesh 'a b'", "--dry-run").stdout
    assert script.count(shlex.join(["--program", "./sim --mesh 'a b'"])) == 2


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--program", "./absent"], "cannot run the program './absent': No such file"),
        (["--program", "sim 'open"], "program: No closing quotation"),
        (["--program", "sim", "--env", "CartPole-v1"], "give only one of them"),
        (["--program", "sim", "--env-arg", "a=1"], "put its arguments in the command"),
    ],
)
def test_a_bad_command_is_refused(words, said, capsys):
    assert main(["train", *words]) == 2 and said in capsys.readouterr().err
