"""Programs written against a release keep working. `python -m support.interface` described each release."""

import dataclasses
import json
import pickle
import re
from pathlib import Path

import pytest
from gymnasium import spaces

import a3c
from support import interface

ROOT = Path(__file__).parents[2]
RELEASED = json.loads((ROOT / "tests/stored/interface-0.1.0.json").read_text())
# Given once, such a flag means what it did.
REPEATABLE_SINCE = {"plot": {"--metric": "_AppendAction None None False"}}
# At 30 s, a licence server's restart ended the run. A stored run keeps the value that it began with.
CORRECTED_DEFAULTS = {"patience": "3600.0"}
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")
MAKE_TARGETS = "install run-a3c run-impala run-ppo run-pong run-learner attach test test-system lint bench"


def assert_takes_the_same_calls(now, released):
    def positional(parameters):
        return [parameter for parameter in parameters if parameter[1].startswith("POSITIONAL")]

    released = [[name, kind, CORRECTED_DEFAULTS.get(name, default)] for name, kind, default in released]
    assert positional(now)[: len(positional(released))] == positional(released)
    assert [parameter for parameter in released if parameter not in now] == []
    added = [parameter for parameter in now if parameter not in released]
    assert [name for name, kind, default in added if not default and kind not in VARIADIC] == []


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_keeps_its_arguments_and_members(name):
    now, released = interface.names()[name], RELEASED["names"][name]
    for method, parameters in released["parameters"].items():
        assert_takes_the_same_calls(now["parameters"][method], parameters)
    for part in ("members", "fields", "bases"):
        assert set(released.get(part, ())) <= set(now.get(part, ())), part
    assert set(now.get("abstract", ())) <= set(released.get("abstract", ()))


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_released_command_keeps_its_flags(command):
    now, released = interface.flags(command), RELEASED["commands"][command]
    expected = released | REPEATABLE_SINCE.get(command, {})
    assert {flag: now.get(flag) for flag in released} == expected
    assert not [flag for flag in now.keys() - released.keys() if now[flag].endswith("True")]


def test_the_make_targets_stay():
    targets = re.search(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text(), re.M)[1]
    assert set(MAKE_TARGETS.split()) <= set(targets.split())


@pytest.mark.parametrize("algo", ["ppo", "impala", "trpo", "not_installed:Rule"])
def test_a_config_holds_every_released_setting_whatever_its_algorithm(algo):
    config = a3c.Config(algo=algo, epochs="7", damping=0.5)
    assert (config.epochs, config.damping, config.clip) == (7, 0.5, 0.2)
    assert dataclasses.replace(config, clip="0.3").clip == 0.3
    assert a3c.Config(**vars(config)) == a3c.Config.from_dict(vars(config)) == config
    assert a3c.Config.from_dict(config.to_dict()) == pickle.loads(pickle.dumps(config)) == config


@pytest.mark.parametrize(
    "settings", [{"algo": "impla"}, {"algo": "a3c", "sync": True}, {"algo": "impala", "epochs": 0}]
)
def test_a_config_checks_itself(settings):
    with pytest.raises(a3c.UsageError):
        a3c.Config(**settings)


def test_train_takes_a_whole_config_as_keywords():
    config = a3c.Config(env="CartPole-v1", algo="impala", steps=100, serial=True)
    assert a3c.train(**dataclasses.asdict(config)).outcome == "steps"


def test_train_takes_the_plain_values_of_a_config():
    config = a3c.Config(env="CartPole-v1", steps=100, serial=True)
    assert a3c.train(**{name: value for name, value in config.to_dict().items() if value}).outcome == "steps"


def test_a_released_rule_sees_any_setting_and_keeps_its_state_across_a_resume():
    settings = {"algo": "support.stored:Reinforce", "serial": True, "preset": "none", "batch": 32}
    first = a3c.train("CartPole-v1", steps=64, epochs=3, damping=0.25, report_every=60, **settings)
    assert [first.metrics[name] for name in ("epochs", "damping", "idled", "calls")] == [3, 0.25, 1, 1.5]
    second = a3c.resume(first, steps=96, damping=0.5)
    assert [second.metrics[name] for name in ("epochs", "damping", "calls")] == [3, 0.5, 3]
    assert "warning" not in (first.directory / "log.txt").read_text()


def test_a_policy_for_image_spaces_keeps_its_released_size():
    policy = a3c.NetworkPolicy.for_spaces(spaces.Box(0, 255, (3, 40, 40), "uint8"), spaces.Discrete(2))
    assert policy.layout.size == 110_755
