"""Keeps a host's workers running: replaces the dead and the hung, and gives up only when all is hopeless."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from a3c.errors import RunFailed, UsageError
from a3c.launch.processes.entry_points import work
from a3c.launch.processes.env_process import Watched, new_vitals
from a3c.launch.processes.process import Child, Note, wait_for
from a3c.transport.protocol import MAX_ERROR_LENGTH, Health
from a3c.workers.vitals import Phase, Vitals
from a3c.workers.worker import Assignment

log = logging.getLogger(__name__)
MAX_CRASHES_BEFORE_A_ROLLOUT = 8


@dataclass
class Post:
    """A worker's place, which outlasts the processes that fill it."""

    index: int
    vitals: Vitals = field(default_factory=new_vitals)
    child: Watched | None = None
    restarts: int = 0
    restart_at: float = 0.0
    last_error: Note | None = None
    crashes: int = 0  # not counting kills from outside

    def hopeless(self, patience: float) -> bool:
        """An env may make good steps, and still never last for a whole rollout."""
        never_lasts = not self.vitals.rollouts and self.crashes >= MAX_CRASHES_BEFORE_A_ROLLOUT
        return never_lasts or self.vitals.hopeless(patience)

    def note(self, note: Note) -> None:
        if note.level >= logging.ERROR:
            self.last_error = note
        log.log(
            min(note.level, logging.WARNING),
            "worker %d: %s",
            self.index,
            note.text,
            extra={"details": note.details},
        )

    def health(self) -> Health:
        vitals = self.vitals
        return Health(
            pid=self.child.pid if self.child and self.child.exit_code is None else 0,
            steps=vitals.steps,
            unsent_steps=max(0, vitals.steps - vitals.sent_steps),
            restarts=self.restarts,
            lost_episodes=vitals.lost_episodes,
            seconds=vitals.time_spent(),
            last_error=self.last_error.text.encode(errors="replace").decode()[:MAX_ERROR_LENGTH]
            if self.last_error
            else "",
        )


class Supervisor:
    def __init__(self) -> None:
        self.posts: list[Post] = []

    @property
    def children(self) -> list[Watched]:
        return [post.child for post in self.posts if post.child]

    def assign(self, assignment: Assignment) -> None:
        self._assignment, self._config = assignment, assignment.site.config
        self.posts = [Post(index) for index in range(self._config.workers or 0)]

    def start(self, assignment: Assignment) -> None:
        self.assign(assignment)
        for post in self.posts:
            post.child = self._spawn(post)
        for child in self.children:  # only now, or the first workers would starve the start of the last
            child.release()

    def poll(self, seconds: float = 0.0, also: Iterable[Child] = ()) -> None:
        """Waits up to `seconds` for news of the workers, or of the other children named."""
        stirring = set(wait_for([*self.children, *also], seconds))
        for post in self.posts:
            if not (child := post.child):
                continue
            if child in stirring:
                self._hear(post, child)
            if child.exit_code is None:
                child.watch()
            elif time.monotonic() >= post.restart_at and child.kill():  # its simulators must be gone first
                post.restarts += 1
                post.child = self._spawn(post)
                post.child.release()

    def check_hope(self) -> None:
        """A synchronous run needs every worker; any other goes on while one works."""
        hopeless = [post for post in self.posts if post.hopeless(self._config.patience)]
        if hopeless and (self._config.sync or len(hopeless) == len(self.posts)):
            post = hopeless[0]
            if post.child:  # its vitals may have run ahead of the note that gives the cause
                self._hear(post, post.child)
            raise RunFailed(
                f"the env keeps failing; worker {post.index}: {post.last_error or 'no good step'}"
            )

    def health(self) -> list[Health]:
        return [post.health() for post in self.posts]

    def _spawn(self, post: Post) -> Watched:
        return Watched(self._assignment.site, post.vitals, work, self._assignment, post.index, post.restarts)

    def _hear(self, post: Post, child: Watched) -> None:
        for note in child.receive():
            post.note(note)
        if child.failure and child.failure.kind is UsageError and not post.vitals.steps:
            raise UsageError(child.failure.text)  # no restart can mend that
        if child.exit_code is not None:
            post.note(child.cause_of_death())
            post.vitals.lost_episodes += post.vitals.open_episodes
            post.crashes += not child.killed_from_outside
            post.vitals.record_failure()
            post.vitals.enter(Phase.WAITING)
            post.restart_at = time.monotonic() + post.vitals.back_off


def stop_all(children: list[Watched]) -> None:
    """Let each close its envs, within its limit. If this is interrupted, they are killed."""
    try:
        for child in children:
            child.stop()
            child.release()
        while running := [child for child in children if child.exit_code is None]:
            for child in wait_for(running, 0.05):
                for note in child.receive():
                    if isinstance(note, Note) and note.level == logging.WARNING:
                        log.warning("%s", note.text)
            for child in running:
                child.watch()
    finally:
        for child in children:
            child.close()
