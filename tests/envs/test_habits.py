"""Envs as people write them train as they are, or `check` and `train` give the same cause."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import a3c
from a3c.config import layers, parsers
from a3c.config.settings import plain_settings
from a3c.data.actions import ActionDecoder
from a3c.data.gym_spaces import notes_on, read_spaces
from a3c.data.masks import MaskReader
from a3c.launch.cli import main
from a3c.launch.processes.env_output import MAX_FILE_BYTES
from support import habits, tasks
from support.commands import A3C, metrics, run

ENVS = "support.habits"


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        ("WithMethod", {}),
        ("UnsortedKeys", {}),
        ("Units", {"unit": 1e-9}),
        long("Units", {"unit": 1e-6, "offset": 1e6, "dtype": "float64"}),
        long("Units", {"unit": 1e12}),
        long("Grid", {}),
        long("Grid", {"shape": (2, 9, 12), "dtype": "float32", "high": 1e5, "unit": 1e-7}),
        long("Grid", {"shape": (22, 22)}),
        long("WithMission", {}),
        ("Loose", {}),
        long("NoLibrary", {}),
        long("NoSeed-v0", {}),
        ("FourValues-v0", {}),
    ],
    ids=str,
)
def test_it_reaches_its_best_return_on_default_settings(env, arguments):
    finished = a3c.train(f"{ENVS}:{env}", env_args=arguments, steps="20k", target_return=7.5, workers=2)
    assert finished.evaluate()["return_mean"] == 8 and finished.metrics["failed_episodes"] == 0


@pytest.mark.parametrize("env", ["wrapped_method", "vector_method", "Holder"])
def test_a_mask_method_is_found_however_deep_it_is(env):
    finished = a3c.train(f"{ENVS}:{env}", steps=500, serial=True, envs_per_worker=2)
    assert a3c.load(finished).policy.spaces.mask == "info"


@pytest.mark.parametrize(
    ("env", "wrapper", "score"),
    [
        ("WithLevel-v0", f"{ENVS}:at_level(3)", 24),
        ("Clipped-v0", f"{ENVS}:at_level(3)", 16),
        ("OldWithLevel", f"{ENVS}:at_level(3)", 24),
        ("FourValues", "gymnasium.wrappers:ClipReward(1, 1)", 8),
        ("Stricter", None, 8),
        ("LooseVector", None, 8),
    ],
)
def test_the_env_and_its_wrappers_act_as_their_author_meant(env, wrapper, score):
    assert a3c.train(f"{ENVS}:{env}", wrapper=wrapper, steps=100, serial=True).metrics["return_mean"] == score


def test_every_env_is_built_in_the_folder_that_its_module_went_to():
    Path("data").mkdir()
    Path("data/mesh").touch()
    Path("moves.py").write_text(
        "import os\nfrom support.habits import Lamps\nos.chdir('data')\n"
        "def make():\n    os.stat('mesh')\n    return Lamps()"
    )
    assert a3c.train("moves:make", steps=100, workers=1, envs_per_worker=2).outcome == "steps"


def test_a_mask_that_reset_lacks_is_named_by_check_and_train(capsys):
    said = "step() gives an action_masks but reset() does not"
    assert main(["check", "--env", f"{ENVS}:LateMask"]) == 1 and said in capsys.readouterr().out
    a3c.train(habits.LateMask, steps=100, serial=True)
    assert said in capsys.readouterr().err


def test_a_constant_observation_stays_at_0_even_if_it_comes_rounded():
    finished = a3c.train(
        habits.Units, env_args={"unit": 0, "offset": 9.81, "dtype": "float64"}, steps=2000, serial=True
    )
    [standardize] = a3c.load(finished).policy.normalizer.transforms["observation"]
    assert abs(standardize(np.float32([[9.81, 0]]))[0, 0]) < 1e-3


@pytest.mark.long
def test_a_flat_mask_is_in_the_spaces_own_order_for_the_agent_and_the_export_too():
    finished = a3c.train(habits.UnsortedKeys, steps=100, serial=True, run_dir="run")
    agent, flags = a3c.load(finished), np.array(habits.UnsortedKeys.flags, bool)
    for mask in (flags, {"noun": ([0, 1], [0, 0, 0, 1]), "force": None, "verb": [1, 1, 0]}):
        assert agent.act([0, 1], mask=mask, greedy=False)["noun"].tolist() == [1, 3]
    assert main(["export", "run", "-o", "policy.onnx"]) == 0
    feed = {"observation": np.zeros((1, 2), np.float32), "action_mask": flags[None]}
    assert onnxruntime.InferenceSession("policy.onnx").run(["action.noun"], feed)[0].tolist() == [[1, 3]]


@pytest.mark.parametrize(
    ("space", "mask", "flags"),
    [
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), "100111"),
        (spaces.MultiBinary(2), [1, 0, 1, 1], "1011"),
        (spaces.Tuple([spaces.MultiBinary(1), spaces.Discrete(2)]), (np.int8([1]), None), "0111"),
        (spaces.Tuple([spaces.Discrete(2)] * 2), (1, 0, 1, 1), "1011"),
        (spaces.MultiDiscrete([[1, 2], [2, 1]]), (([1], [0, 1]), ([1, 0], [1])), "101101"),
    ],
)
def test_gymnasiums_own_masks_are_taken(space, mask, flags):
    read = MaskReader(read_spaces(tasks.box(1), space, ["action_mask"])).read(mask)
    assert "".join(map(str, read.astype(int))) == flags


@pytest.mark.parametrize(
    ("bounds", "is_meant"),
    [
        ((0, 3e6), True),
        ((-5e8, 5e8), True),
        ((-1e6, 1e6), False),
        ((0, 9999999), False),
        ((0, 2**31), False),
        ((-3e20, 3e20), False),
    ],
)
def test_a_wide_action_range_is_used_unless_it_stands_for_infinity(bounds, is_meant):
    acted = spaces.Box(*bounds, (1,), np.float64)
    found = read_spaces(tasks.box(1), acted)
    assert (ActionDecoder(found).each(np.ones((1, 1)))[0] == bounds[1]) == is_meant
    assert len(notes_on(tasks.box(1), found)) == (not is_meant)
    assert not read_spaces(tasks.box(1), acted, rules=1).bounded.any()


def test_a_missing_mask_and_one_with_nothing_legal_get_a_warning_once(capsys):
    agent = a3c.load(a3c.train(habits.NothingLegal, steps=100, serial=True))
    assert "allows no choice" in capsys.readouterr().err
    assert (
        main(["check", "--env", f"{ENVS}:NothingLegal"]) == 1
        and "allows no choice" in capsys.readouterr().out
    )
    for mask, said in ((None, "without mask="), ([0, 0], "allows no choice")):
        with pytest.warns(UserWarning, match=said) as warnings:
            for _ in range(3):
                agent.act([0, 1], mask=mask)
        assert len(warnings) == 1


def test_a_run_under_the_first_input_rules_reads_its_env_as_it_did():
    old = a3c.load(a3c.train(habits.NothingLegal, steps=100, serial=True, input_rules=1)).policy
    assert old.spaces.mask == "none"
    assert (
        read_spaces(tasks.box(1), habits.UnsortedKeys.action_space, ["action_mask"], rules=1).mask_order == ()
    )


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("Shrinks", "observation has shape (1,), but its space says (2,)"),
        ("Fractions", "observation holds 0.5, which int32 cannot; give its space another dtype"),
        ("TwoRewards", "step() gave the reward array([1., 1.]); it must be one number"),
        ("AddedToLogits", "action_mask holds -inf; give 1 for a legal choice"),
        ("LooseVector --env-arg rewards=2", "step() gave rewards of shape (2, 2)"),
        ("LooseVector --env-arg mode=Disabled", "a vector env must reset its copies itself"),
    ],
)
@pytest.mark.parametrize("envs", [1, long(2)])
def test_what_would_be_silently_wrong_is_refused_alike(env, cause, envs, capsys):
    assert main(f"check --env {ENVS}:{env}".split()) == 1 and cause in capsys.readouterr().out
    assert main(f"train --env {ENVS}:{env} --steps 5k --workers 1 --envs-per-worker {envs}".split()) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("env", "note"),
    [
        ("Loose", "comes as float64, and is converted to float32"),
        ("WithLevel-v0", "125 ended in 1000 random steps, with a mean return of 0\n"),
        ("WithMission", "mission is text, so it is left"),
    ],
)
def test_what_does_no_harm_is_only_a_note(env, note, capsys):
    assert main(["check", "--env", f"{ENVS}:{env}"]) == 0 and note in capsys.readouterr().out


@pytest.mark.parametrize(("reuses", "status"), [(True, 1), (False, 0)])
def test_check_finds_a_final_observation_that_the_reset_overwrote(reuses, status, capsys):
    Path(f"same_step_{status}.py").write_text(
        "import gymnasium as gym\nfrom support.tasks import Counter\n"
        f"copies = [lambda: Counter(reuses={reuses})]\n"
        "make = lambda: gym.vector.SyncVectorEnv(copies, autoreset_mode='SameStep')"
    )
    assert main(["check", "--env", f"same_step_{status}:make"]) == status
    assert ("return a copy" in capsys.readouterr().out) == reuses


def test_nothing_that_an_env_does_to_its_process_hurts_the_run(start):
    assert "no problems" in run("check", "--env", f"{ENVS}:Meddles").stdout
    for path in Path("mesh").glob("draws-*"):
        path.unlink()
    flags = (
        "--workers",
        2,
        "--envs-per-worker",
        2,
        "--steps",
        "3k",
        "--close-timeout",
        600,
        "--run-dir",
        "run",
    )
    trained = start("train", "--env", f"{ENVS}:Meddles", *flags)
    assert trained.wait() == 0 and "warning" not in trained.output and metrics()[-1]["steps"] >= 3000
    first_draws = [path.read_text().split()[0] for path in Path("mesh").glob("draws-*")]
    assert len(set(first_draws)) == len(first_draws) == 3
    trained.leaves_nothing()


def test_an_env_can_end_a_child_that_it_forked():
    said = run("train", "--env", f"{ENVS}:EndsItsChild", "--workers", 1, "--steps", 600).stderr
    assert Path("ended").read_text() == "-15\n" and said == ""


@pytest.mark.long
def test_what_an_env_prints_goes_to_a_capped_log_and_a_full_pipe_stops_nothing():
    words = [A3C, "train", "--env", f"{ENVS}:Chatty", "--workers", "2", "--steps", "6k", "--run-dir", "run"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.wait(180) == 0 and b"residual" not in process.stdout.read()
    logs = [path.read_text() for path in Path("run").glob("env-output.txt*")]
    assert len(logs) == 2 and all(len(log) <= MAX_FILE_BYTES for log in logs) and "from C" in "".join(logs)
    assert len(run("eval", "run", "--json").stderr.splitlines()) <= 42


@pytest.mark.parametrize(
    ("typed", "value"),
    [('{"a": true, "b": [null]}', {"a": True, "b": [None]}), ("[NaN]", "[NaN]"), ("null", "null")],
)
def test_an_argument_may_be_json(typed, value):
    assert parsers.literal(typed) == value


def test_a_broken_bracket_stays_text_with_a_warning(capsys):
    a3c.train(tasks.Counter, env_args=["blind=[1, 2"], steps=10, serial=True)
    assert (
        "blind is neither a Python literal nor JSON, so it stays the text '[1, 2'" in capsys.readouterr().err
    )


def test_a_wrapper_takes_literal_arguments_and_nothing_else():
    finished = a3c.train(tasks.Counter, wrappers=[f"{ENVS}:Scale(3, negate=true)"], steps=100, serial=True)
    assert finished.metrics["return_mean"] == -15
    for arguments, said in (("(open('ran', 'w'))", "literals"), ("(1)(2)", "literals"), ("", "'factor'")):
        with pytest.raises(a3c.UsageError, match=said):
            a3c.train(tasks.Counter, wrappers=[f"{ENVS}:Scale{arguments}"], serial=True)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("theirs", "ours"), [("total_timesteps", "steps"), ("n_steps", "rollout"), ("learning_rate", "lr")]
)
def test_another_librarys_name_gets_ours(theirs, ours, capsys):
    with pytest.raises(a3c.UsageError, match=f"did you mean '{ours}'"):
        a3c.train("CartPole-v1", **{theirs: 1})
    assert main(["train", "--env", "CartPole-v1", f"--{theirs}", "1"]) == 2
    assert f"did you mean '--{ours}'" in capsys.readouterr().err


def test_an_optional_setting_can_be_turned_off_and_stays_off():
    settings = {"lr": 0.05, "anneal": False, "serial": True, "seed": 0, "batch": 128, "preset": "none"}
    first = a3c.train("CartPole-v1", target_kl="none", max_episode_steps=5, steps=128, **settings)
    resumed = a3c.resume(first, steps=1000, max_episode_steps="off")
    assert resumed.metrics["gradient_steps"] == 10 and resumed.metrics["length_mean"] > 5


def test_turning_off_the_time_limit_or_the_program_leaves_the_other_settings():
    plain = {"env": "CartPole-v1", "seed": 0}
    assert layers.resolve(plain, {"time_limit": "off", "program": "none"}) == layers.resolve(plain)


def test_an_own_algorithms_optional_setting_stays_off():
    config = layers.resolve({"env": "CartPole-v1", "algo": f"{ENVS}:CAPPED", "cap": "none"})
    assert layers.revise(plain_settings(config)).extra_settings == {"cap": None}


def test_a_script_that_names_gymnasiums_own_id_is_told_the_commands(capsys):
    a3c.train("CartPole-v1", steps=10, serial=True, run_dir="run")
    assert "a3c eval run" in capsys.readouterr().out


def test_an_unknown_id_gets_the_form_that_names_its_package(capsys):
    assert main(["check", "--env", "onnxruntime-fast-v0"]) == 2
    assert "name that too: onnxruntime:onnxruntime-fast-v0" in capsys.readouterr().err


NOTEBOOK = """
import a3c, gymnasium as gym, torch
from support.habits import Lamps

gym.register("Mine-v0", Lamps)

class Body(torch.nn.Linear):
    def __init__(self, shapes):
        super().__init__(2, 8)
    def forward(self, inputs):
        return super().forward(inputs["observation"])

class Still(a3c.Rule):
    def update(self, batch, lr):
        return self.policy.layout.flatten({}), {"mine": 1}

pay = lambda env: gym.wrappers.TransformReward(env, lambda reward: 1)
double = lambda env: gym.wrappers.TransformReward(env, lambda reward: 2 * reward)
result = a3c.train("Mine-v0", model=Body, algo=Still, wrappers=[pay, double], steps=600, run_dir="run")
assert result.metrics["mine"] == 1 and result.evaluate()["return_mean"] == 16
assert a3c.load(result).act([0, 1]) == a3c.load("run", model=Body).act([0, 1])
assert a3c.resume(result, steps=1500).metrics["steps"] >= 1500
"""


@pytest.mark.long
def test_what_a_notebook_defines_works_and_only_commands_that_work_are_printed():
    said = run("-c", NOTEBOOK, program=[sys.executable]).stdout
    assert "a3c plot run" in said and not any(
        f"a3c {verb} run" in said for verb in ("eval", "export", "resume")
    )
    assert "was defined in a script" in run("export", "run", "-o", "policy.onnx", expect=2).stderr
