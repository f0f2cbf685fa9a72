"""`a3c compare` on run directories whose curves are known."""

import csv
import itertools
import json
import statistics
from pathlib import Path

import pytest

from a3c.config import layers
from a3c.launch.cli import main
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.studies.groups import find_groups


def store(group, finals, **settings):
    """Each run rises evenly to its final score, in ten lines of 100 steps and 2 seconds."""
    for seed, final in enumerate(finals):
        directory = RunDirectory(Path("runs", group, f"seed-{seed}"))
        directory.path.mkdir(parents=True)
        directory.record_start(layers.resolve({"env": "CartPole-v1", "seed": seed}, settings), 0)
        lines = [{"steps": 100 * i, "seconds": 2 * i, "return_mean": final * i / 10} for i in range(1, 11)]
        directory.metrics.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
        (directory.path / "status.json").write_text(json.dumps({"format": 1, "state": "finished"}))


def compared(capsys, *flags):
    assert main(["compare", "runs", "--csv", "table.csv", *flags]) == 0
    with open("table.csv", newline="") as file:
        return list(csv.DictReader(file)), capsys.readouterr().out


def middle_mean(scores):
    return statistics.fmean(sorted(scores)[1:-1])


def test_it_agrees_with_a_literal_computation(capsys):
    groups = {"lr=0.1": [100, 500, 200, 250, 400, 330], "lr=0.001": [10, 20, 30, 40, 1000]}
    for label, finals in groups.items():
        store(label, finals, lr=label[3:])
    rows, _ = compared(capsys, "--target", "200", "-o", "curves.png")
    assert [row["label"] for row in rows] == list(groups) and Path("curves.png").stat().st_size > 5000
    for row, finals in zip(rows, groups.values(), strict=True):
        assert float(row["iqm"]) == pytest.approx(middle_mean(finals)) and int(row["runs"]) == len(finals)
        every_resample = sorted(map(middle_mean, itertools.product(finals, repeat=len(finals))))
        for bound, share in [("low", 0.025), ("high", 0.975)]:
            least, most = (
                every_resample[int((share + gap) * len(every_resample))] for gap in (-0.006, 0.006)
            )
            assert least - 1e-9 <= float(row[bound]) <= most + 1e-9
    # The first group gets there at lines never, 4, 10, 8, 5 and 7.
    ways = [[row[name] for name in ("reached", "steps_to_target", "seconds_to_target")] for row in rows]
    assert ways == [["5", "750.0", "15.0"], ["1", "", ""]]


@pytest.mark.parametrize(
    ("higher", "lower", "verdict"),
    [
        ([100, 101, 102], [1, 2, 3], "Too few seeds to tell [lr=0.1] from [lr=0.2]: run at least 5"),
        ([1, 30, 50, 70, 99], [2, 25, 45, 65, 98], "Too few seeds to tell [lr=0.1] from [lr=0.2]: the diff"),
        ([100, 101, 102, 103, 104], [1, 2, 3, 4, 5], "[lr=0.1] is above [lr=0.2]"),
    ],
)
def test_it_says_whether_the_seeds_can_tell(higher, lower, verdict, capsys):
    store("a", higher, lr=0.1)
    store("b", lower, lr=0.2)
    assert verdict in compared(capsys)[1]


def test_settings_that_change_nothing_split_no_group_and_unfinished_runs_are_named(capsys):
    store("a", [1, 2], checkpoint_every=5)
    store("b", [3, 4], track="wandb")
    Path("runs/b/seed-1/status.json").unlink()
    [row], text = compared(capsys)
    assert row["runs"] == "4" and "1 of its runs did not finish" in text and "share a seed" in text


def test_bad_input_is_named(capsys):
    store("a", [1])
    Path("empty").mkdir()
    assert main(["compare", "runs", "--metric", "retrun_mean"]) == main(["compare", "runs", "empty"]) == 2
    said = capsys.readouterr().err
    assert "return_mean" in said and "empty" in said


def test_a_run_that_never_came_to_its_last_stage_has_reached_no_target(capsys):
    store("a", [5, 5, 5], stages=[{"until-return": 9}, {}])
    for seed, stage in enumerate([2, 1, 1]):
        line = {"steps": 1, "seconds": 1, "return_mean": 5, "stage": stage}
        Path(f"runs/a/seed-{seed}/metrics.jsonl").write_text(json.dumps(line) + "\n")
    [row], text = compared(capsys, "--target", "1")
    assert (row["runs"], row["left_out"], row["steps_to_target"]) == ("1", "2", "") and "1 of 3" in text


def test_a_label_names_a_teacher_and_stages_whatever_else_differs(capsys):
    store("plain", [1], eval_episodes=3)
    store("taught", [2], algo="sac", teacher="a:b", stages=[{"until-steps": 5}, {}])
    assert [group.label for group in find_groups([Path("runs")])] == [
        "algo=ppo, stages=0, teacher=None",
        "algo=sac, stages=2, teacher=a:b",
    ]
    assert main(["compare", "runs/taught"]) == 2 and "in its last stage" in capsys.readouterr().err
