"""An algorithm's own settings: on the command line, in files, in Python, and across a resume."""

import dataclasses
import json
import os
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
import safetensors

import a3c
from a3c.config.for_hosts import acting_settings, config_for_acting
from a3c.config.layers import resolve
from a3c.launch.cli import main
from support import algorithms
from support.commands import checkpoints, metrics, run

SHORT = "--env CartPole-v1 --preset none --serial --steps 64 --run-dir run"
OWN = f"train {SHORT} --algo support.algorithms:OWN"
NAMES = ("warmth", "bold", "critic", "limit", "epochs", "config_epochs", "clip")


def succeeds(command):
    assert main(shlex.split(command)) == 0


def seen_by_the_rule(run_dir="run"):
    return [metrics(run_dir)[-1][name] for name in NAMES]


def stored_in_checkpoint():
    with safetensors.safe_open(checkpoints()[-1], "np") as file:
        return json.loads(file.metadata()["config"])


def test_own_settings_have_their_defaults():
    succeeds(OWN)
    assert seen_by_the_rule() == [2, 0, 16, 0, 3, 3, 1] and metrics()[-1]["updates"] == 2


def test_own_settings_survive_a_resume_and_may_change_with_it(capsys):
    succeeds(f"{OWN} --warmth 0.5 --style VERY-BOLD --critic 3,4 --limit 1k --epochs 5 --no-clip")
    succeeds("resume run --steps 128")
    assert seen_by_the_rule() == [0.5, 1, 7, 1000, 5, 5, 0]
    succeeds("resume --warmth 4 run --steps 192")
    succeeds("train --resume --run-dir run --limit 9 --steps 256")
    assert seen_by_the_rule() == [4, 1, 7, 9, 5, 5, 0] and metrics()[-1]["steps"] == 256
    assert capsys.readouterr().err == ""
    assert main(["resume", "run", "--critic", "9"]) == 2
    assert "critic cannot change" in capsys.readouterr().err


def test_own_settings_come_from_files_and_keywords():
    Path("own.toml").write_text('algo = "support.algorithms:OWN"\nWarmth = 3\ncritic = [1, 2]')
    succeeds(f"train {SHORT} --config own.toml --limit 4")
    assert seen_by_the_rule() == [3, 0, 3, 4, 3, 3, 1]
    finished = a3c.train(config="run/config.toml", algo=algorithms.OWN, clip=False, run_dir="again")
    assert seen_by_the_rule(finished) == [3, 0, 3, 4, 3, 3, 0]
    assert tomllib.loads(Path("again/config.toml").read_text())["algo"] == "support.algorithms:OWN"


def test_a_config_with_own_settings_goes_round_whole():
    config = resolve({"env": "CartPole-v1", "algo": "support.algorithms:OWN", "clip": False, "warmth": 7})
    assert resolve(dataclasses.asdict(config)) == a3c.Config.from_dict(config.to_dict()) == config


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{OWN} --warmth 0", "warmth: must be above 0"),
        (f"{OWN} --epochs many", "epochs: 'many' is not a whole number"),
        (f"{OWN} --style plane", "did you mean 'Plain'"),
        (f"{OWN} --limit 1", "limit must be at least epochs"),
        (f"{OWN} --recurrent gru", "no use for memory"),
        (f"{OWN} --wramth 1", "did you mean '--warmth'"),
        (f"train {SHORT} --warmth 1", "unknown flag '--warmth'"),
        (f"train {SHORT} --algo suport.algorithms:OWN --warmth 1", "unknown module"),
        (f"train {SHORT} --algo suport.algorithms:OWN", "unknown module"),
        (f"train {SHORT} --algo support.algorithms:check", "nor an a3c.Algorithm"),
    ],
)
def test_own_settings_are_checked_before_anything_starts(command, message, capsys):
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err and not Path("run").exists()


@pytest.mark.parametrize(
    ("fields", "defaults", "message"),
    [
        ([("lr", float, 1.0)], {}, "every algorithm has the setting lr"),
        ([("quiet", bool, True)], {}, "cannot be named quiet"),
        ([("T", int, 1)], {}, "lower case"),
        ([("no_center", bool, False)], {}, "begin with --no-"),
        ([("size", int, a3c.setting(0, "", low=1))], {}, "bad default: size"),
        ([("size", int)], {}, "needs a default"),
        ([("where", Path, Path())], {}, "must be a bool, int"),
        ([], {"bacth": 1}, "did you mean 'batch'"),
    ],
)
def test_a_bad_declaration_is_refused(fields, defaults, message):
    with pytest.raises(a3c.UsageError, match=message):
        a3c.Algorithm(rule="m:Rule", settings=dataclasses.make_dataclass("Own", fields), defaults=defaults)


def test_a_misspelt_unused_setting_is_refused():
    with pytest.raises(a3c.UsageError, match=r"`unused` is for common settings.*batch"):
        a3c.Algorithm(rule="m:Rule", unused=("bach",))


@pytest.mark.parametrize("command", [OWN, "resume run", "learner --config run/config.toml"])
def test_own_settings_appear_in_help(command, capsys):
    succeeds(OWN)
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "--warmth X how warm, in % of boiling (2.0)" in text and "--entropy" not in text


def test_a_saved_policy_needs_no_algorithm():
    Path("mine.py").write_text("from support.algorithms import OWN")
    run(*OWN.split(), "--algo", "mine:OWN")
    Path("mine.py").write_text("raise SystemExit('imported')")
    run("eval", checkpoints()[-1], "--episodes", 1)
    run("plot", "run", "--csv")
    run("-c", "import a3c; a3c.load('run').act([0, 0, 0, 0])", program=[sys.executable])


def test_only_the_learner_imports_a_bare_rule(capsys):
    Path("nodes_only.py").write_text(
        "import a3c\nraise OSError('no GPU here')\nclass R(a3c.Rule): ...\nAlias = R"
    )
    for name in ("R", "Alias"):
        succeeds(f"launch slurm --dry-run --env CartPole-v1 --algo nodes_only:{name}")
        with pytest.raises(a3c.RunFailed, match="no GPU here"):
            a3c.train("CartPole-v1", algo=f"nodes_only:{name}", workers=1)


def test_an_edited_algorithm_is_read_again_and_its_variables_stay_with_the_learner(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    for warmth in ("3.0", "4.25"):
        Path("edited.py").write_text(
            "import dataclasses, os, support.algorithms as own\nos.environ['ONLY_FOR_THE_LEARNER'] = '1'\n"
            f"OWN = dataclasses.replace(own.OWN, defaults={{'warmth': {warmth}}})"
        )
        finished = a3c.train("CartPole-v1", algo="edited:OWN", steps=1, workers=1)
        assert finished.metrics["warmth"] == float(warmth) and "ONLY_FOR_THE_LEARNER" not in os.environ


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return delta", "R.update must return a flat delta and a dict"),
        ("return delta[:3], {}", "R.update must return .* got shape"),
        ("return delta, {'note': 'fine'}", "dict of numbers: .*'fine'"),
        ("self.state['seen'] = {}; return delta, {}", r"state\['seen'\] cannot be saved"),
        ("return self.settings.warmth", "name its a3c.Algorithm"),
    ],
)
def test_a_mistake_in_a_rule_is_named(body, message, tmp_path, monkeypatch):
    module = f"rule_{abs(hash(body))}"
    monkeypatch.syspath_prepend(tmp_path)
    Path(f"{module}.py").write_text(
        "import a3c\nclass R(a3c.Rule):\n def update(self, batch, lr):\n"
        f"  delta = 0 * self.policy.network.parameters\n  {body}"
    )
    with pytest.raises((a3c.UsageError, a3c.RunFailed, AttributeError), match=message):
        a3c.train("CartPole-v1", algo=f"{module}:R", steps=1, serial=True)


def test_a_rules_numbers_cannot_pass_for_the_runs():
    last = a3c.train("CartPole-v1", algo="support.rules:Boastful", steps=500, serial=True).metrics
    assert last["steps"] >= 500 and last["return_mean"] < 100 and last["rule/return_mean"] == 999


def test_a_resume_can_replace_a_value_that_the_algorithm_no_longer_takes():
    succeeds(OWN)
    Path("run/config.toml").write_text(
        Path("run/config.toml").read_text().replace("warmth = 2.0", "warmth = -1")
    )
    succeeds("resume run --warmth 5 --steps 128")
    assert metrics()[-1]["warmth"] == 5


def test_a_flags_value_is_not_taken_for_the_run_to_resume():
    succeeds(OWN)
    succeeds(f"train {SHORT} --run-dir 5")
    succeeds("resume --seed 5 run --warmth 3 --steps 128")
    assert metrics()[-1]["warmth"] == 3


def test_problems_of_common_and_own_settings_are_reported_together():
    with pytest.raises(a3c.UsageError, match=r"(?s)lr: must be.*warmth: must be"):
        a3c.train("CartPole-v1", algo=algorithms.OWN, lr=-1, warmth=0)


def test_a_host_keeps_the_head_that_it_is_sent():
    assert config_for_acting(acting_settings(a3c.Config()) | {"head": "other"}).head == "other"


def test_a_cluster_gets_own_settings_and_may_alone_have_the_module(capsys):
    launch = "launch slurm --dry-run --env CartPole-v1"
    succeeds(f"{launch} --algo support.algorithms:OWN --warmth 5 --no-clip --damping 1")
    script, warnings = capsys.readouterr()
    assert "--warmth 5.0" in script and "--no-clip" in script and "--damping" not in script
    assert "does not use --damping" in warnings
    succeeds(f"{launch} --algo only_on_the_nodes:Rule --epochs 2")
    assert "--epochs 2" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("--algo impala --epochs 50", "--algo impala does not use --epochs"),
        ("--algo impala --on-collapse stop", "--algo impala does not use --on-collapse"),
        ("--replay-size 1k", "--algo ppo does not use --replay-size"),
        ("--algo dqn --batch 64", "--algo dqn does not use --batch"),
        ("--algo dqn --config clip.toml", "--algo dqn does not use --clip"),
        ("--damping 0.01", "--algo ppo does not use --damping"),
        ("--algo trpo --config clip.toml", "--algo trpo does not use --clip"),
        ("--algo a2c --batch 64", "a synchronous run does not use --batch"),
        ("--algo a3c --max-lag 1", "--algo a3c without remote workers does not use --max-lag"),
        ("--algo support.algorithms:OWN --entropy 0", "--algo support.algorithms:OWN does not use --entropy"),
    ],
)
def test_an_unused_setting_gets_one_warning_and_the_run_goes_on(flags, warning, capsys):
    Path("clip.toml").write_text("clip = 0.1")
    succeeds(f"train {SHORT} {flags}")
    assert capsys.readouterr().err == f"warning: {warning}\n"
    assert warning in Path("run/log.txt").read_text() and metrics()[-1]["steps"] >= 64
    succeeds("resume run --steps 128")
    succeeds("train --config run/config.toml --run-dir again")
    assert capsys.readouterr().err == ""


def test_a_resume_warns_of_an_unused_flag(capsys):
    succeeds(f"train {SHORT} --algo impala")
    succeeds("resume run --epochs 2")
    assert "--algo impala does not use --epochs" in capsys.readouterr().err


def test_a_stored_config_can_be_tried_with_another_algorithm(capsys):
    Path("mine.py").write_text(
        "import a3c, dataclasses, support.stored\n"
        "Settings = dataclasses.make_dataclass('Settings', [('warmth', float, 1.0)])\n"
        "OWN = a3c.Algorithm(rule=support.stored.Reinforce, settings=Settings)"
    )
    run(*OWN.split(), "--algo", "mine:OWN")
    succeeds("train --config run/config.toml --algo impala --run-dir again")
    assert capsys.readouterr().err == ""


def test_a_checkpoint_holds_the_common_settings_and_its_own_algorithms():
    succeeds(f"train {SHORT} --algo trpo")
    assert {
        "lr",
        "damping",
        "epochs",
    } <= stored_in_checkpoint().keys() and "clip" not in stored_in_checkpoint()
    assert "clip" in tomllib.loads(Path("run/config.toml").read_text())
