"""A simulator in any language, which reads lines and writes lines. See docs/programs.md."""

import shlex
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from a3c.config import parsers
from a3c.errors import UsageError
from a3c.workers.envs.results import StepResult
from a3c.workers.envs.setup import EnvContext
from a3c.workers.envs.sources import program_lines as lines
from a3c.workers.envs.sources.program_process import ProgramProcess

T = TypeVar("T")
WRAPPED = "a line was wrapped, and goes on in the next; keep it whole (Fortran: '(*(g0,1x))')"


class ProgramEnv(gym.Env[Any, Any]):
    """Runs `command`, which is text as for `--program` or a list of words, and makes an env of it.

    The command cannot be a keyword, so no `--env-arg` from a learner or a checkpoint can choose it.
    """

    def __init__(self, command: str | Sequence[str], /, context: EnvContext | None = None) -> None:
        variables = {}
        if context:
            given = {"SCRATCH": context.scratch, "INDEX": context.index, "PORT": context.port}
            variables = {f"A3C_{name}": str(value) for name, value in given.items()}
        try:
            words = shlex.split(parsers.command(command))
        except ValueError as error:
            raise UsageError(f"program: {error}") from error
        self._program = ProgramProcess(words, variables)
        self._size = self._receive("observations", lines.read_observations)
        self.observation_space = spaces.Box(-np.inf, np.inf, (self._size,), np.float64)
        self.action_space = self._receive("actions", lines.read_actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._program.send(f"reset {self.np_random.integers(2**31 - 1) if seed is None else seed}")
        return self._receive("start", lines.read_start, self._size), {}

    def step(self, action: Any) -> StepResult:
        numbers = [action] if isinstance(action, int) else np.ravel(action).tolist()
        self._program.send(f"step {' '.join(map(str, numbers))}")
        return self._receive("result", lines.read_result, self._size)

    def close(self) -> None:
        self._program.close()

    def _receive(self, kind: str, read: Callable[..., T], *sizes: int) -> T:
        """After any error the program's lines are out of step with ours, so it is ended."""
        try:
            return read(self._program.receive(kind), *sizes)
        except Exception as error:
            following = self._program.next_line() if isinstance(error, lines.TooFewNumbers) else ""
            self._program.kill()
            if isinstance(error, lines.TooFewNumbers) and lines.is_numbers(following):
                raise lines.BadLine(WRAPPED, error.line) from None
            raise
