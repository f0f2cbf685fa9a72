"""The `a3c` command. Each command imports what it needs only after its arguments have passed."""

import json
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import a3c
from a3c import values
from a3c.errors import RunFailed, UsageError, unknown
from a3c.launch import process
from a3c.launch.flags import Parser, typed
from a3c.launch.interrupts import Interrupted
from a3c.launch.plan import Plan, plan_resume, plan_start

ENV_SETTINGS = ("env", "env_args", "wrappers")
LISTENING = {"workers": 0, "listen": "*:0"}
SOURCE_HELP = "a run directory (its best checkpoint, else its latest) or a checkpoint file"


def train(parser: Parser, words: Sequence[str]) -> None:
    """Train a policy."""
    arguments, settings = _training_flags(parser, words).read(words)
    _run(plan_start(settings, arguments.run_dir, arguments.config, resume=arguments.resume))


def learner(parser: Parser, words: Sequence[str]) -> None:
    """Train with workers that attach from other machines."""
    arguments, settings = _training_flags(parser, words).read(words)
    _run(
        plan_start(settings, arguments.run_dir, arguments.config, resume=arguments.resume, defaults=LISTENING)
    )


def worker(parser: Parser, words: Sequence[str]) -> None:
    """Lend this machine's cores to a learner."""
    parser.add_argument(
        "--connect", required=True, metavar="HOST:PORT|DIR", help="an address, or a run directory"
    )
    parser.add_argument("--token-file", type=Path, metavar="FILE", help="or set A3C_TOKEN; DIR needs neither")
    parser.add_argument(
        "--wait", type=typed(values.seconds, low=0), metavar="TIME", help="for a learner (for ever)"
    )
    parser.add_argument("--name", help="in the learner's status (the host name)")
    parser.add_settings(
        (*ENV_SETTINGS, "model", "workers", "envs_per_worker", "env_timeout", "start_timeout")
    )
    arguments, settings = parser.read(words)
    from a3c.launch.remote import attach

    attach(arguments.connect, arguments.token_file, settings, arguments.name, arguments.wait)


def resume(parser: Parser, words: Sequence[str]) -> None:
    """Go on with a run from its latest checkpoint."""
    parser.add_argument("directory", type=Path, metavar="DIR")
    _add_all_settings(parser, words, changeable_only=True)
    arguments, settings = parser.read(words)
    _run(plan_resume(arguments.directory, settings))


def evaluate(parser: Parser, words: Sequence[str]) -> None:
    """Play episodes with a saved policy."""
    add = parser.add_argument
    add("source", type=Path, metavar="DIR|CHECKPOINT", help=SOURCE_HELP)
    add("--episodes", type=typed(values.count, low=1, high=10**6), metavar="N", help="(10; 1 for a video)")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--greedy", action="store_true", help="take the likeliest action (the default)")
    choice.add_argument("--sample", action="store_true", help="draw actions as in training")
    add(
        "--seed",
        type=typed(values.count, low=0, high=2**30),
        default=0,
        metavar="N",
        help="of the first episode",
    )
    add("--workers", type=typed(values.count, low=1, high=1024), default=1, metavar="N", help="processes (1)")
    add(
        "--max-steps",
        type=typed(values.count, low=1),
        default=30_000,
        metavar="N",
        help="per episode (30000)",
    )
    add("--video", type=Path, metavar="FILE", help="record to .mp4 or .gif")
    add("--json", action="store_true", help="print one JSON object")
    parser.add_settings((*ENV_SETTINGS, "model", "env_timeout"))
    arguments, settings = parser.read(words)
    from a3c.launch.evaluation import summary_line
    from a3c.launch.saved import evaluate_saved
    from a3c.workers.evaluator import Trial

    episodes = arguments.episodes or (1 if arguments.video else 10)
    trial = Trial(episodes, arguments.seed, not arguments.sample, arguments.max_steps, arguments.video)
    results = evaluate_saved(arguments.source, trial, settings, arguments.workers)
    lines = [f"{results['checkpoint']} ({results['which']}, step {results['steps']:,})"]
    for index, (score, length) in enumerate(zip(results["returns"], results["lengths"], strict=True)):
        lines.append(f"episode {index}: return {score:g}, length {length}")
    print(json.dumps(results) if arguments.json else "\n".join([*lines, summary_line(results)]))


def status(parser: Parser, words: Sequence[str]) -> None:
    """Show each host and worker of a run, and where the time goes."""
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments, _ = parser.read(words)
    from a3c.launch.display import status_text
    from a3c.launch.run_directory import RunDirectory

    found = RunDirectory(arguments.directory).read_status()
    print(json.dumps(found) if arguments.json else status_text(found))


COMMANDS: dict[str, Callable[[Parser, Sequence[str]], None]] = {
    "train": train,
    "resume": resume,
    "eval": evaluate,
    "learner": learner,
    "worker": worker,
    "status": status,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 done, 1 failed, 2 bad input, 128 + the signal after a stop."""
    name, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if name == "--version":
            print(f"a3c {a3c.__version__}")
        elif name in ("-h", "--help"):
            print(_overview())
        elif name in COMMANDS:
            COMMANDS[name](Parser(name, COMMANDS[name].__doc__ or ""), words)
        else:
            raise unknown("command", name, COMMANDS)
    except (UsageError, RunFailed) as error:
        print(f"a3c: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as stop:
        return 128 + (stop.number if isinstance(stop, Interrupted) else signal.SIGINT)
    return 0


def _overview() -> str:
    commands = "\n".join(f"  {name:<9}{command.__doc__}" for name, command in COMMANDS.items())
    return f"usage: a3c COMMAND [--help]\n       a3c --version\n\n{commands}"


def _training_flags(parser: Parser, words: Sequence[str]) -> Parser:
    parser.add_argument("--run-dir", type=Path, metavar="DIR", help="default: a new folder under runs/")
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings in TOML; flags win")
    parser.add_argument("--resume", action="store_true", help="go on with the run in DIR, if there is one")
    _add_all_settings(parser, words)
    return parser


def _add_all_settings(parser: Parser, words: Sequence[str], *, changeable_only: bool = False) -> None:
    parser.add_argument("--help-all", action="help", help="list every setting")
    everything = "--help-all" in words
    parser.add_settings(listed=lambda own: (everything or own.common) and not (changeable_only and own.fixed))


def _run(plan: Plan) -> None:
    if not plan.config.serial:
        process.warm_up(torch=plan.config.asks_for_torch)
    from a3c.launch.training import run_training

    run_training(plan)
