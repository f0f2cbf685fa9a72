"""The `a3c` command."""

import contextlib
import os
import select
import signal
import sys
from collections.abc import Callable, Sequence

import a3c
from a3c.errors import RunFailed, UsageError, escape_control_codes, unknown
from a3c.launch.cli import study_commands, tool_commands, training_commands
from a3c.launch.cli.flags import Parser
from a3c.launch.processes.arguments import flags_hidden
from a3c.launch.processes.interrupts import Interrupted, quiet_exit

STDOUT = 1
COMMANDS: dict[str, Callable[[Parser, Sequence[str]], None]] = {
    "check": tool_commands.check,
    "train": training_commands.train,
    "resume": training_commands.resume,
    "eval": tool_commands.evaluate,
    "plot": tool_commands.plot,
    "sweep": study_commands.sweep,
    "compare": study_commands.compare,
    "export": tool_commands.export,
    "learner": training_commands.learner,
    "worker": training_commands.worker,
    "status": tool_commands.status,
    "launch": training_commands.launch,
    "stop": training_commands.stop,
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
            with quiet_exit() if argv is None else contextlib.nullcontext(), flags_hidden():
                COMMANDS[name](Parser(name, COMMANDS[name].__doc__ or ""), words)
        else:
            raise unknown("command", name, COMMANDS)
    except (UsageError, RunFailed) as error:
        print(escape_control_codes(f"a3c: {error}"), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as stop:
        return 128 + (stop.number if isinstance(stop, Interrupted) else signal.SIGINT)
    except BrokenPipeError:
        if not _reader_has_gone():  # then it is some other pipe, such as a simulator's
            raise
        return 128 + signal.SIGPIPE
    finally:
        if _reader_has_gone():  # or Python would report the output that it cannot flush as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)
    return 0


def _reader_has_gone() -> bool:
    """Whether the output goes to a program such as `head`, which has read enough."""
    poller = select.poll()
    poller.register(STDOUT, select.POLLERR)
    return bool(poller.poll(0))


def _overview() -> str:
    commands = "\n".join(f"  {name:<9}{command.__doc__}" for name, command in COMMANDS.items())
    return f"usage: a3c COMMAND [--help]\n       a3c --version\n\n{commands}"
