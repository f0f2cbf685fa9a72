"""Child processes that cannot outlive the launcher, and that take their own children with them."""

import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from a3c import references
from a3c.errors import ProgramEnded, RunFailed, UsageError
from a3c.launch.processes.fork_server import LOCK, STOP_SIGNALS, clean_start, stop_signals_held
from a3c.workers import linux

log = logging.getLogger(__name__)
AnyChild = TypeVar("AnyChild", bound="ChildProcess")
POLL_SECONDS = 0.05
MAX_EVENTS_AT_ONCE = 100  # so that one talkative child cannot keep the launcher from the others


@dataclass(frozen=True)
class LogEntry:
    """A child's log record, or the exception that ended it."""

    level: int
    text: str
    details: str = ""
    kind: type[Exception] | None = None

    def __str__(self) -> str:
        return f"{self.text}\n{self.details}".strip()


class LauncherPipe(logging.Handler):
    """A child's end of its pipe to the launcher. It carries the child's events, and its log."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self.stopping = False
        self._connection = connection
        self._sending = threading.Lock()

    def send(self, event: object) -> None:
        with self._sending, stop_signals_held():  # half a message would garble all that follow
            self._connection.send(event)

    def emit(self, record: logging.LogRecord) -> None:
        details = "".join(traceback.format_exception(*record.exc_info)) if record.exc_info else ""
        self.send(LogEntry(record.levelno, record.getMessage(), details))


class ChildProcess:
    """A process that runs `target(pipe, *args)` once it is released, and sends back events."""

    def __init__(self, target: Callable[..., None], *args: Any) -> None:
        context: Any = multiprocessing.get_context("forkserver" if linux.available() else "spawn")
        self._connection, theirs = context.Pipe()
        with LOCK:
            environment = dict(os.environ)
        inherited = (environment, dict(references.script_code.get()))
        self._process = context.Process(target=_bootstrap, args=(theirs, *inherited, target, args))
        with theirs, clean_start():
            self._process.start()
        self.pid: int = self._process.pid
        self.returned = False
        self.failure: LogEntry | None = None
        self.exit_code: int | None = None

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.send(None)

    def handles(self) -> list[Any]:
        return [] if self.exit_code is not None else [self._connection, self._process.sentinel]

    def receive(self) -> list[Any]:
        """The events and log entries that have come. Once it has ended, `exit_code` is set."""
        if self.exit_code is not None:
            return []
        events: list[Any] = []
        ended = self._exit_status() is not None
        if ended:
            self.kill()  # a process that it forked may hold the pipe open, and reading would then never end
        try:
            while (ended or len(events) < MAX_EVENTS_AT_ONCE) and self._connection.poll():
                event = self._connection.recv()
                if event is None:
                    self.returned = True
                elif isinstance(event, LogEntry) and event.kind:
                    self.failure = event
                else:
                    events.append(event)
        except (EOFError, OSError):
            ended = True
        if ended or self.returned or self.failure:  # it need not wait for the threads that a simulator left
            self._reap()
        return events

    def check_timeouts(self) -> None:
        """A plain child has none."""

    def signal(self, number: int) -> None:
        if self.exit_code is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> bool:
        """Returns whether it and all of its process group are gone."""
        self.signal(signal.SIGKILL)  # it may not lead a group yet
        return linux.kill_group(self.pid)

    def close(self) -> None:
        if self.exit_code is None:
            self._reap()

    def cause_of_death(self) -> LogEntry:
        if self.failure:
            return self.failure
        if self.returned:
            return LogEntry(logging.ERROR, "was told to stop")
        code = self.exit_code or 0
        if code < 0:
            return LogEntry(logging.ERROR, f"was killed by signal {-code} ({signal.strsignal(-code)})")
        return LogEntry(logging.ERROR, f"exited with status {code}")

    def kill_and_wait(self) -> None:
        while not self.kill():
            time.sleep(0.01)

    def _exit_status(self) -> int | None:
        with LOCK:
            status: int | None = self._process.exitcode
        return status

    def _reap(self) -> None:
        if not (self.returned or self.failure):
            wait([self._process.sentinel], 0.1)  # its pipe closes a moment before it exits with its status
        self.kill()
        while (code := self._exit_status()) is None:
            wait([self._process.sentinel], 0.01)  # not for ever: a daemon that it started may hold this open
        self.exit_code = code
        with LOCK:
            self._process.close()
        self._connection.close()


def wait_for(children: Iterable[AnyChild], seconds: float) -> list[AnyChild]:
    """Those that have something to say, or have ended."""
    owners = {handle: child for child in children for handle in child.handles()}
    return list(dict.fromkeys(owners[handle] for handle in wait(list(owners), seconds)))


def poll(children: Collection[AnyChild], seconds: float = 0.0) -> list[tuple[AnyChild, list[Any]]]:
    """One round of looking after children: wait for news, read it, reap the ended, and kill those that hang.

    Returns each child that had news, with its events. One that has ended has an `exit_code`.
    """
    news = [(child, child.receive()) for child in wait_for(children, seconds)]
    for child in children:
        if child.exit_code is None:
            child.check_timeouts()
    return news


def until_ended(
    children: Collection[AnyChild], check_stop: Callable[[], None] | None = None
) -> Iterator[tuple[AnyChild, list[Any]]]:
    """`poll` until every child has ended. `check_stop` may raise, to give up."""
    while any(child.exit_code is None for child in children):
        yield from poll(children, POLL_SECONDS)
        if check_stop:
            check_stop()


def _bootstrap(
    connection: Connection,
    environment: dict[str, str],
    script_code: dict[str, bytes],
    target: Callable[..., None],
    args: Any,
) -> None:
    gc.freeze()  # a collection would write to every inherited object, and so copy the shared pages
    os.setpgid(0, 0)
    try:
        connection.recv()
    except EOFError:
        return
    if launcher := multiprocessing.parent_process():
        linux.kill_group_when_closed(launcher.sentinel)
    linux.keep_freed_memory()
    os.environ.clear()
    os.environ.update(environment)
    references.INHERITED_SCRIPT_CODE.update(script_code)
    pipe = LauncherPipe(connection)
    logger = logging.getLogger("a3c")
    logger.handlers, logger.propagate = [pipe], False
    logger.setLevel(logging.DEBUG)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: setattr(pipe, "stopping", True))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    failure = None
    try:
        target(pipe, *args)
    except UsageError as error:
        failure = LogEntry(logging.ERROR, str(error), kind=UsageError)
    except RunFailed as error:
        failure = LogEntry(logging.ERROR, str(error), kind=RunFailed)
    except ProgramEnded as error:
        failure = LogEntry(logging.ERROR, f"failed: {error}", kind=Exception)
    except Exception as error:
        failure = LogEntry(logging.ERROR, f"raised {error!r}", traceback.format_exc(), Exception)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):  # an env may have closed or unset it
            stream.flush()
    pipe.send(failure)  # None says that it returned
