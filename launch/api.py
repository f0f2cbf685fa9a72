"""The Python API: `a3c.train` and `a3c.resume`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym

from a3c import references
from a3c.algorithms import Algorithm
from a3c.config.lookup import forget_imported_modules
from a3c.errors import UsageError
from a3c.launch.processes import fork_server
from a3c.launch.python_objects import ScriptCode, as_settings, pickled, script_code_of, using
from a3c.launch.tools.saved import Request, evaluate_saved
from a3c.launch.training.monitor import Callback
from a3c.launch.training.plan import Plan, plan_resume, plan_start
from a3c.launch.training.run import run_training
from a3c.learner.events import Outcome
from a3c.workers.acting.evaluator import EvaluationSpec

Code = str | Callable[..., Any]
Location = str | PathLike[str]


@dataclass(frozen=True)
class Run:
    """A run that has ended. It stands for its directory wherever a path is expected."""

    directory: Path
    outcome: Outcome
    metrics: dict[str, Any]  # the last line of metrics.jsonl
    _pickled_factory: bytes | None = field(default=None, repr=False)
    _script_code: ScriptCode = field(default_factory=dict, repr=False)

    def __fspath__(self) -> str:
        return str(self.directory)

    def evaluate(
        self,
        episodes: int = 10,
        *,
        greedy: bool = True,
        seed: int = 0,
        workers: int = 1,
        agent: str | None = None,
        opponent: Code | None = None,
    ) -> dict[str, Any]:
        """What `a3c eval --json` prints."""
        if min(episodes, workers) < 1 or seed < 0:
            raise UsageError("episodes and workers must be at least 1, and seed at least 0")
        spec = EvaluationSpec(episodes, seed, greedy, agent=agent)
        own, code = as_settings({"opponent": opponent})
        with using(self._script_code | code):
            return evaluate_saved(self.directory, spec, Request(own, workers=workers), self._pickled_factory)


def train(
    env: Code | None = None,
    *,
    algo: Code | Algorithm | None = None,
    workers: int | None = None,
    steps: float | str | None = None,
    run_dir: Location | None = None,
    config: Location | None = None,
    resume: bool = False,
    callback: Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train until the run ends. Takes every flag of `a3c train` as a keyword; None leaves one unset.

    `env` is an id, a class or a factory, which may be defined in the calling script or notebook. `callback`
    gets each line of metrics, and stops the run by returning True. Raises `UsageError` or `RunFailed`; after
    a stop signal it saves, and then raises `KeyboardInterrupt`.
    """
    settings, code = as_settings(settings | {"env": env, "algo": algo, "workers": workers, "steps": steps})
    forget_imported_modules()
    directory, file = (None if path is None else Path(path) for path in (run_dir, config))
    with using(code):
        return _run(plan_start(settings, directory, file, resume=resume), env, callback, quiet)


def resume(
    run_dir: Location,
    *,
    env: Code | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Go on from the latest checkpoint. What was defined in a script must be given again."""
    settings, code = as_settings(settings | {"env": env})
    forget_imported_modules()
    with using(script_code_of(run_dir) | code):
        return _run(plan_resume(Path(run_dir), settings), env, callback, quiet)


def _run(plan: Plan, env: Code | None, callback: Callback | None, quiet: bool) -> Run:
    # An id that the script itself registered is unknown to a new process, so its spec travels too.
    source = env if callable(env) else gym.registry.get(plan.config.env)
    factory = pickled("env", source) if source else None
    if not plan.config.serial:
        fork_server.warm_up(torch=plan.config.asks_for_torch)
    results = run_training(plan, pickled_factory=factory, callback=callback, quiet=quiet)
    return Run(*results, factory, dict(references.script_code.get()))
