"""`a3c eval --trace`, and traces as demonstrations."""

import csv
import json
import random
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import a3c
from a3c.data.gym_spaces import read_spaces
from a3c.demonstrations import read_demonstrations
from a3c.launch.cli import main
from support import studies

STORED = Path(__file__).parents[1] / "stored/trace-format-1.csv"
WALK = "support.studies:Walk"
SPACES = read_spaces(studies.Walk.observation_space, studies.Walk.action_space)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk") / "run"
    return str(a3c.train(WALK, steps=1, serial=True, seed=0, run_dir=folder, quiet=True).directory)


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def save(rows, encoding="utf-8", **dialect):
    with open("edited.csv", "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return "edited.csv"


def demonstrations(path, env=WALK):
    return [vars(episode) for episode in read_demonstrations(a3c.Config(env=env, demos=str(path)), SPACES)]


def played(act, seed, **arguments):
    env = studies.Walk(**arguments)
    observation, _ = env.reset(seed=seed)
    while True:
        following, reward, terminated, truncated, info = env.step(action := act(observation))
        seen = [*observation["place"], *observation["wind"]]
        yield [*seen, *action, reward, terminated, truncated and not terminated, info["force"]["x"]]
        if terminated or truncated:
            return
        observation = following


def test_traces_hold_what_the_policy_and_the_teacher_did_on_the_same_seeds(trained, capsys):
    flags = "--episodes 3 --seed 7 --env-arg pay=10 --teacher support.studies:walker --json --workers 2"
    assert main(["eval", trained, *flags.split(), "--trace", "own.csv", "--teacher-trace", "its.csv"]) == 0
    results = json.loads(capsys.readouterr().out)
    signals = ["observation.place", "observation.wind[0]", "observation.wind[1]", "action", "reward"]
    signals += ["terminated", "truncated", "info.force.x"]
    for path, act, scores in [
        ("own.csv", a3c.load(trained).act, results),
        ("its.csv", studies.walker, results["teacher"]),
    ]:
        episodes = [list(played(act, seed, pay=10)) for seed in (7, 8, 9)]
        rows = rows_of(path)
        assert_allclose(
            [[float(row[name]) for name in signals] for row in rows], np.vstack(episodes), atol=1e-4
        )
        places = [(str(i), str(t)) for i, episode in enumerate(episodes) for t in range(len(episode))]
        assert [(row["episode"], row["step"]) for row in rows] == places
        assert scores["returns"] == pytest.approx(
            [sum(step[4] for step in own) for own in episodes], abs=1e-3
        )
        assert {(row["info.note"], row["info.words"]) for row in rows} == {("'=1+1", 'a, "b"; ü\nc')}


def test_a_stored_trace_gives_the_steps_that_were_played():
    episodes = demonstrations(STORED)
    endings = set()
    for seed, episode in enumerate(episodes):
        steps = np.array(list(played(studies.walker, seed)))
        endings.add(terminated := bool(steps[-1, 5]))
        length = len(steps) if terminated else len(steps) - 1  # the last row shows where the one before led
        assert_allclose(episode["observations"]["place"][: len(steps), 0, 0], steps[:, 0], atol=1e-5)
        assert_allclose(1 + 2 * episode["actions"].ravel(), steps[:length, 3], atol=1e-5)
        assert_allclose(episode["rewards"].ravel(), steps[:length, 4], atol=1e-5)
        assert (episode["terminated"].sum(), episode["truncated"].sum()) == (terminated, not terminated)
    assert len(episodes) == 8 and endings == {True, False}


def each_cell(change, names=None):
    rows = rows_of(STORED)
    return [{k: change(v) if k.startswith(names or "") else v for k, v in row.items()} for row in rows]


NUMBERS = ("observation", "action", "reward", "info.force")
RESAVED = {
    "a byte order mark": lambda: save(rows_of(STORED), "utf-8-sig"),
    "every cell quoted": lambda: save(rows_of(STORED), quoting=csv.QUOTE_ALL, lineterminator="\n"),
    "tabs": lambda: save(rows_of(STORED), delimiter="\t"),
    "decimal commas": lambda: save(each_cell(lambda text: text.replace(".", ","), NUMBERS), delimiter=";"),
    "exponents": lambda: save(each_cell(lambda text: f"{float(text):.14E}", NUMBERS)),
    "TRUE": lambda: save(each_cell({"0": "FALSE", "1": "TRUE"}.get, ("terminated", "truncated"))),
    "spaces": lambda: save(each_cell(" {} ".format)),
    "sorted rows": lambda: save(random.Random(0).sample(rows := rows_of(STORED), len(rows))),
    "moved columns": lambda: save([dict(reversed(row.items())) | {"mine": "x"} for row in rows_of(STORED)]),
    "capitals": lambda: save([{name.title(): x for name, x in row.items()} for row in rows_of(STORED)]),
    "empty rows": lambda: save([*(rows := rows_of(STORED)), dict.fromkeys(rows[0], "")]),
}


@pytest.mark.parametrize("change", RESAVED)
def test_a_trace_that_a_spreadsheet_saved_gives_the_same_demonstrations(change):
    assert_equal(demonstrations(RESAVED[change]()), demonstrations(STORED))


def with_cell(name, text):
    rows = rows_of(STORED)
    rows[1][name] = text
    return rows


def without_column(name):
    return [{key: text for key, text in row.items() if key != name} for row in rows_of(STORED)]


DAMAGED = {
    "the column 'reward' is missing": lambda: save(without_column("reward")),
    r"the column 'observation.wind\[1\]' is missing": lambda: save(without_column("observation.wind[1]")),
    "'observation.speed', which this env lacks": lambda: save(
        [row | {"observation.speed": 1} for row in rows_of(STORED)]
    ),
    r"line \d+, reward is '3-Jan', which is not a number": lambda: save(with_cell("reward", "3-Jan")),
    "action is '', which": lambda: save(with_cell("action", "")),
    "reward is '1,5', which": lambda: save(with_cell("reward", "1,5")),
    "step 1 of episode 0, the action .3.5. is outside its space": lambda: save(with_cell("action", "3.5")),
    "step 1 of episode 0, the reward is not finite": lambda: save(with_cell("reward", "nan")),
    "step 1 of episode 0, place is not finite": lambda: save(with_cell("observation.place", "inf")),
    "follows step 0": lambda: save(with_cell("step", "0")),
    "goes on after it has terminated": lambda: save(with_cell("terminated", "1")),
    "one may separate thousands": lambda: save(with_cell("reward", "1,500"), delimiter=";"),
    "it is not CSV in UTF-8": lambda: save(rows_of(STORED), "utf-16"),
    "trace format 2": lambda: save(with_cell("trace_format", "2")),
    "No such file": lambda: "missing.csv",
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_trace_is_refused_by_its_cause(cause):
    with pytest.raises(a3c.UsageError, match=cause):
        demonstrations(DAMAGED[cause]())


def test_a_trace_of_another_env_with_the_same_spaces_is_refused():
    path = save(each_cell(lambda _: "Walk-v1", "env"))
    assert demonstrations(path, env="Walk-v2")
    with pytest.raises(a3c.UsageError, match="recorded in Walk-v1, but the run's env is Stroll-v1"):
        demonstrations(path, env="Stroll-v1")


@pytest.mark.parametrize("serial", [["--serial"], pytest.param([], marks=pytest.mark.long)])
def test_a_run_refuses_bad_demonstrations_at_its_start(serial, capsys):
    assert main(["train", "--env", "CartPole-v1", "--demos", str(STORED), "--run-dir", "run", *serial]) == 2
    assert "is it of another env?" in capsys.readouterr().err and not Path("run").exists()


def test_a_run_imitates_a_trace_and_resumes_without_it():
    shutil.copy(STORED, "log.csv")
    finished = a3c.train(WALK, demos=Path("log.csv"), steps=200, serial=True, seed=0, hidden=16, lr=1e-5)
    Path("log.csv").unlink()
    finished = a3c.resume(finished, steps=400)
    episodes = demonstrations(STORED)
    assert finished.metrics["demonstration_steps"] == sum(len(episode["rewards"]) for episode in episodes)
    agent = a3c.load(finished)
    for episode in episodes:
        seen = {name: x[0, 0] for name, x in episode["observations"].items()}
        assert agent.act(seen) == pytest.approx(studies.walker(seen), abs=0.06)


def test_a_plot_has_a_panel_for_each_signal(capsys):
    def panels(*flags):
        assert main(["plot", str(STORED), "-o", "episode.svg", *flags]) == 0
        return sum(part.get("id", "").startswith("axes_") for part in ElementTree.parse("episode.svg").iter())

    assert panels() == 6 and panels("--episode", "2", "--metric", "observation.wind") == 2
    assert main(["plot", str(STORED), "-o", "episode.svg", "--episode", "99"]) == 2
    assert "no episode 99; they run from 0 to 7" in capsys.readouterr().err


def test_one_number_may_have_an_index():
    rows = [
        {"action[0]" if name == "action" else name: x for name, x in row.items()} for row in rows_of(STORED)
    ]
    assert_equal(demonstrations(save(rows)), demonstrations(STORED))


@pytest.mark.parametrize("offset", [0, 273])
def test_demonstrations_in_other_units_are_warned_of(offset, capsys):
    rows = [
        row | {"observation.wind[1]": float(row["observation.wind[1]"]) + offset} for row in rows_of(STORED)
    ]
    a3c.train(WALK, demos=save(rows), steps=300, serial=True, seed=0)
    said = capsys.readouterr()
    assert "demonstrated episodes have a mean return of" in said.out
    assert ("wind[1] is near 27" in said.err) if offset else not said.err


def test_two_traces_cannot_share_a_file(trained, capsys):
    assert main(["eval", trained, "--trace", "a.csv", "--teacher-trace", "./a.csv"]) == 2
    assert "the same file" in capsys.readouterr().err
