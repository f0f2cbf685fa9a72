"""`a3c plot` on run directories whose curves are known."""

import csv
import json
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import imageio.v2 as imageio
import numpy as np
import pytest

from a3c.config import layers
from a3c.launch.cli import main
from a3c.launch.runs.recorder import Recorder
from a3c.launch.runs.run_directory import RunDirectory


def stored(name, lines, **settings):
    directory = RunDirectory(name)
    directory.path.mkdir()
    directory.record_start(layers.resolve({"env": "CartPole-v1"}, settings), 0)
    with directory.metrics.open("w") as file:
        file.writelines(f"{json.dumps(line)}\n" for line in lines)
    return directory


def rising(count):
    return ({"steps": step, "return_mean": step / count} for step in range(count))


def table(capsys, *words):
    assert main(["plot", *words, "--csv"]) == 0
    return list(csv.reader(capsys.readouterr().out.splitlines()))


def test_each_metric_gets_its_own_columns_and_panel(capsys):
    lines = [{"steps": 1, "a": 5, "b": None}, {"steps": 2, "a": 0, "b": 7}, {"steps": 2, "a": 6, "b": 8}]
    stored("run", lines)
    header, *rows = table(capsys, "run", "--metric", "a", "--metric", "b", "-o", "both.svg")
    assert header == ["label", "runs", "steps", "a", "a min", "a max", "b", "b min", "b max"]
    assert [row[2:] for row in rows] == [
        ["1", "5", "5", "5", "", "", ""],
        ["2", "6", "6", "6", "8", "8", "8"],
    ]
    parts = [part.get("id", "") for part in ElementTree.parse("both.svg").iter()]
    assert [part for part in parts if part.startswith("axes_")] == ["axes_1", "axes_2"]


def test_a_label_names_only_the_env_arguments_that_differ(capsys):
    for size in (1, 2):
        stored(f"run-{size}", rising(1), env_args={"model": "a/long/path/that/all/share", "size": size})
    assert [row[0] for row in table(capsys, "run-1", "run-2")[1:]] == ["env.size=1", "env.size=2"]


def test_a_long_legend_neither_covers_nor_squeezes_the_curves():
    def frame_of_the_panel(*names):
        assert main(["plot", *names, "-o", "curve.png"]) == 0
        dark = imageio.imread("curve.png")[..., :3].max(axis=2) < 60
        left_edge = dark[:, dark.sum(axis=0).argmax()]
        return left_edge.sum(), dark.shape[0]

    for index in range(8):
        stored(f"run-{index}", rising(10), env_args={"path": f"{index}" + "/folder" * 20})
    (panel, picture), (panel_of_many, picture_of_many) = (
        frame_of_the_panel(*(f"run-{index}" for index in range(count))) for count in (1, 8)
    )
    assert panel_of_many >= 0.9 * panel and picture_of_many > 1.5 * picture


def test_a_brief_collapse_shows_in_a_curve_of_many_points():
    stored("run", ({"steps": step, "return_mean": 500 * (step != 12_345)} for step in range(30_000)))
    assert main(["plot", "run", "-o", "curve.svg"]) == 0
    assert "<!-- 100 -->" in Path("curve.svg").read_text()  # a tick that only the collapse calls for
    assert Path("curve.svg").stat().st_size < 300_000


def test_torn_lines_are_passed_over(capsys):
    directory = stored("run", rising(2))
    with directory.metrics.open("ab") as file:
        file.write(b'17\n\x00\x00\xff\n{}\n{"steps": 2, "return_mean": 1}\n{"steps": 3, "ret')
    assert [row[2] for row in table(capsys, "run")[1:]] == ["0", "1", "2"]
    Recorder(directory).rewind(1)
    assert [json.loads(line)["steps"] for line in directory.metrics.read_text().splitlines()] == [0, 1]


@pytest.mark.parametrize("work", ["plot", "rewind"])
def test_metrics_are_never_all_in_memory(work):
    others = {f"info/{index}": np.pi for index in range(30)}
    directory = stored("run", (line | others for line in rising(4000)))
    assert main(["plot", "run", "--csv", "warm.csv"]) == 0
    tracemalloc.start()
    try:
        if work == "plot":
            assert main(["plot", "run", "--csv", "curve.csv"]) == 0
        else:
            Recorder(directory).rewind(4000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < directory.metrics.stat().st_size / 3
