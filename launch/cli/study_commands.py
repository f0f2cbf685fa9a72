"""Commands for many runs at once.

Each imports what it needs only after its arguments have passed, so that a mistake is reported at once.
"""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from a3c.config import parsers
from a3c.errors import UsageError
from a3c.launch.cli.flags import Parser, typed
from a3c.launch.cli.named_algorithm import algorithm_to_train
from a3c.launch.studies import grid


def sweep(parser: Parser, words: Sequence[str]) -> None:
    """Train with several seeds and a grid of settings; the same command goes on where it stopped."""
    add = parser.add_argument
    add("--run-dir", type=Path, required=True, metavar="DIR", help="each run gets a folder in it")
    add("--seeds", type=typed(grid.read_seeds), default="5", metavar="N", help="1 to N, 6-10 or 1,4,9 (5)")
    add(
        "--grid",
        type=typed(grid.read_axis),
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="a setting's values, or with env.NAME an env argument's; repeatable",
    )
    add(
        "--at-once",
        type=typed(parsers.count, low=1),
        metavar="N",
        help="runs side by side on this machine (1)",
    )
    add("--dry-run", action="store_true", help="print what would run")
    add("--config", type=Path, metavar="FILE", help="settings in TOML; flags win")
    add("--help-all", action="help", help="list every setting")
    add = parser.add_argument_group("Slurm").add_argument
    add("--slurm", action="store_true", help="submit a job for each run")
    add("--sbatch", action="append", default=[], metavar="KEY=VALUE", help="an option of each; repeatable")
    add("--setup", action="append", default=[], metavar="LINE", help="a shell line to run first; repeatable")
    parser.add_all_settings(algorithm_to_train(words), words)
    given, settings = parser.read(words)
    if (given.sbatch or given.setup) and not given.slurm:
        raise UsageError("--sbatch and --setup need --slurm")
    if given.at_once and given.slurm:
        raise UsageError("--at-once is for this machine; with --slurm, the queue decides")
    from a3c.launch.clusters.deployment import Site
    from a3c.launch.studies import local_sweep, slurm_sweep
    from a3c.launch.studies.sweep import plan_sweep

    runs = plan_sweep(given.run_dir, settings, given.config, given.grid, given.seeds)
    left = [run for run in runs if not run.is_done]
    print(f"{len(runs) - len(left)} of {len(runs)} runs are finished", flush=True)
    if given.slurm:
        slurm_sweep.submit(left, Site(given.setup, None), given.sbatch, dry_run=given.dry_run)
    elif given.dry_run:
        for run in left:
            print(shlex.join(["a3c", *run.words]))
    else:
        local_sweep.run_locally(left, given.at_once or 1)
    if not given.dry_run:
        print(f"Next:\n  a3c compare {shlex.quote(str(given.run_dir))}")


def compare(parser: Parser, words: Sequence[str]) -> None:
    """Weigh groups of runs against each other."""
    add = parser.add_argument
    add("directories", type=Path, nargs="+", metavar="DIR", help="runs, or folders of them")
    add("--metric", default="return_mean", metavar="NAME", help="a key of metrics.jsonl (return_mean)")
    add("--target", type=typed(parsers.number), metavar="X", help="(each run's --target-return)")
    add("-o", "--output", type=Path, metavar="FILE", help="draw the curves to a .png, .svg or .pdf")
    add("--x", choices=("steps", "seconds", "time"), default="steps", help="of the curves (steps)")
    add("--csv", nargs="?", const="-", metavar="FILE", help="write the table (to standard output)")
    given, _ = parser.read(words)
    from a3c.launch.studies import comparison, report
    from a3c.launch.studies.groups import find_groups
    from a3c.launch.tools import plot

    scores, notes = comparison.score(find_groups(given.directories), given.metric, given.target)
    rows = [group.row() for group in scores]
    text = [report.as_text(rows, given.metric), *comparison.verdicts(scores), *notes]
    print(*text, sep="\n", file=sys.stderr if given.csv == "-" else sys.stdout)
    if given.csv:
        with plot.csv_output(given.csv) as file:
            report.write_csv(rows, file)
    if given.output:
        against = "steps" if given.x == "steps" else "seconds"
        plot.draw({given.metric: [group.band(against) for group in scores]}, against, given.output)
