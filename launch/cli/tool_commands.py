"""Commands that look at an env, a run or a policy.

Each imports what it needs only after its arguments have passed, so that a mistake is reported at once.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from a3c.config import layers, parsers
from a3c.errors import UsageError
from a3c.launch.cli.flags import ENV_SETTINGS, Parser, typed
from a3c.launch.training.plan import broken_brackets

TIMEOUTS = ("env_timeout", "start_timeout")
SOURCE_HELP = "a run directory (its best checkpoint, else its latest) or a checkpoint file"


def check(parser: Parser, words: Sequence[str]) -> None:
    """Try an env, report what is wrong with it, and suggest a command."""
    parser.add_argument(
        "--steps", type=typed(parsers.count, low=1), default=1000, metavar="N", help="at most (1000)"
    )
    parser.add_settings(
        (
            *ENV_SETTINGS,
            "max_episode_steps",
            "vector",
            "groups",
            "self_play",
            "state_critic",
            "preset",
            *TIMEOUTS,
        )
    )
    arguments, settings = parser.read(words)
    config = layers.resolve({"env_timeout": 60, "algo": "auto"}, settings)
    for warning in broken_brackets(config):
        print(f"warning: {warning}", file=sys.stderr)
    from a3c.launch.tools import check

    check.check(config, arguments.steps, [name for name in settings if name != "env_timeout"])


def evaluate(parser: Parser, words: Sequence[str]) -> None:
    """Play episodes with a saved policy."""
    add = parser.add_argument
    add("source", type=Path, metavar="DIR|CHECKPOINT", help=SOURCE_HELP)
    add("--episodes", type=typed(parsers.count, low=1, high=10**6), metavar="N", help="(10; 1 for a video)")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--greedy", action="store_true", help="take the likeliest action (the default)")
    choice.add_argument("--sample", action="store_true", help="draw actions as in training")
    add(
        "--seed",
        type=typed(parsers.count, low=0, high=2**30),
        default=0,
        metavar="N",
        help="of the first episode",
    )
    add(
        "--workers", type=typed(parsers.count, low=1, high=1024), default=1, metavar="N", help="processes (1)"
    )
    add(
        "--max-steps",
        type=typed(parsers.count, low=1),
        metavar="N",
        help="per episode (30000)",
    )
    add("--video", type=Path, metavar="FILE", help="record to .mp4 or .gif")
    add("--json", action="store_true", help="print one JSON object")
    add("--trace", type=Path, metavar="FILE", help="write each step to a CSV file")
    add("--teacher-trace", type=Path, metavar="FILE", help="the same for the teacher, on the same seeds")
    add("--stage", metavar="NAME", help="(the one that it had reached)")
    add("--task", metavar="NAME", help="(all, each for --episodes)")
    add("--agent", metavar="NAME", help="the agent or the policy to score (all)")
    parser.add_settings((*ENV_SETTINGS, "model", "teacher", "opponent", "env_timeout"))
    parser.add_trust()
    arguments, settings = parser.read(words)
    from a3c.launch.tools.evaluation import summary_line
    from a3c.launch.tools.saved import Request, evaluate_saved
    from a3c.workers.acting.evaluator import MAX_STEPS, EvaluationSpec

    episodes = arguments.episodes or (1 if arguments.video else 10)
    spec = EvaluationSpec(
        episodes,
        arguments.seed,
        not arguments.sample,
        arguments.max_steps or MAX_STEPS,
        arguments.video and arguments.video.absolute(),
        agent=arguments.agent,
    )
    request = Request(
        settings,
        arguments.trust,
        arguments.workers,
        arguments.stage,
        arguments.task,
        arguments.trace,
        arguments.teacher_trace,
    )
    results = evaluate_saved(arguments.source, spec, request)
    lines = [f"{results['checkpoint']} ({results['which']}, step {results['steps']:,})"]
    for index, (score, length) in enumerate(zip(results["returns"], results["lengths"], strict=True)):
        lines.append(f"episode {index}: return {score:g}, length {length}")
    lines.append(summary_line(results))
    if "teacher" in results:
        lines.append(summary_line(results["teacher"]))
    print(json.dumps(results) if arguments.json else "\n".join(lines))


def status(parser: Parser, words: Sequence[str]) -> None:
    """Show each host and worker of a run, and where the time goes."""
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments, _ = parser.read(words)
    from a3c.launch.clusters.slurm_jobs import SlurmJobs
    from a3c.launch.runs.run_directory import RunDirectory
    from a3c.launch.runs.tables import status_text

    found = RunDirectory(arguments.directory).read_status()
    print(json.dumps(found) if arguments.json else status_text(found))
    if not arguments.json and (jobs := SlurmJobs(arguments.directory)).submitted():
        print(jobs.summary())


def plot(parser: Parser, words: Sequence[str]) -> None:
    """Draw metrics of one or more runs, or one episode of a trace."""
    add = parser.add_argument
    add("directories", type=Path, nargs="+", metavar="DIR", help="or a trace's CSV file")
    add("-o", "--output", type=Path, metavar="FILE", help="a .png, .svg or .pdf")
    add("--metric", action="append", metavar="NAME", help="or a trace's column; repeatable (return_mean)")
    add("--episode", type=typed(parsers.count, low=0), metavar="N", help="of a trace (its first)")
    add("--x", choices=("steps", "seconds", "time"), default="steps", help="(steps)")
    add("--csv", nargs="?", const="-", metavar="FILE", help="write the numbers (to standard output)")
    arguments, _ = parser.read(words)
    if any(path.suffix.lower() == ".csv" and not path.is_dir() for path in arguments.directories):
        if len(arguments.directories) > 1 or arguments.csv or arguments.x != "steps" or not arguments.output:
            raise UsageError("a trace is drawn alone, against its steps, to -o FILE")
        from a3c.launch.tools.trace_plot import draw_episode

        draw_episode(arguments.directories[0], arguments.episode, arguments.metric or (), arguments.output)
        return
    if arguments.episode is not None:
        raise UsageError("--episode is for a trace, which `a3c eval --trace FILE.csv` writes")
    if not (arguments.output or arguments.csv):
        raise UsageError("nothing to write: give -o FILE, --csv or both")
    from a3c.launch.tools import curves, plot

    against = "steps" if arguments.x == "steps" else "seconds"
    metrics = arguments.metric or ["return_mean"]
    panels = {metric: curves.gather(arguments.directories, metric, against) for metric in metrics}
    if arguments.output:
        plot.draw(panels, against, arguments.output)
    if arguments.csv:
        with plot.csv_output(arguments.csv) as file:
            plot.write_csv(panels, against, file)


def export(parser: Parser, words: Sequence[str]) -> None:
    """Write the greedy policy as one ONNX file."""
    parser.add_argument("source", type=Path, metavar="DIR|CHECKPOINT", help=SOURCE_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument("--agent", metavar="NAME", help="an agent or a policy, if there are several")
    parser.add_settings(("model",))
    arguments, settings = parser.read(words)
    from a3c.launch.loading import open_saved
    from a3c.launch.tools.saved import which

    path, checkpoint = open_saved(arguments.source, settings, needs=("model",))
    from a3c.launch.tools import export

    lines = export.export(checkpoint, arguments.output, arguments.agent)
    print(f"Wrote {arguments.output} from {path} ({which(arguments.source, path)})", *lines, sep="\n")
