"""The Python API: `a3c.train`, `a3c.resume` and `a3c.load`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym

from a3c.algorithms import Algorithm
from a3c.config.lookup import forget_imported_modules
from a3c.errors import UsageError
from a3c.launch.processes import fork_server
from a3c.launch.runs.run_log import RunLog
from a3c.launch.tools.saved import evaluate_saved, open_saved
from a3c.launch.training.monitor import Callback
from a3c.launch.training.plan import Plan, plan_resume, plan_start
from a3c.launch.training.run import run_training
from a3c.learner.events import Outcome
from a3c.policies.agent import Agent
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

    def __fspath__(self) -> str:
        return str(self.directory)

    def evaluate(
        self, episodes: int = 10, *, greedy: bool = True, seed: int = 0, workers: int = 1
    ) -> dict[str, Any]:
        """What `a3c eval --json` prints."""
        if min(episodes, workers) < 1 or seed < 0:
            raise UsageError("episodes and workers must be at least 1, and seed at least 0")
        return evaluate_saved(
            self.directory, EvaluationSpec(episodes, seed, greedy), {}, workers, self._pickled_factory
        )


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
    settings = _as_settings(settings | {"env": env, "algo": algo, "workers": workers, "steps": steps})
    forget_imported_modules()
    directory, file = (None if path is None else Path(path) for path in (run_dir, config))
    return _run(plan_start(settings, directory, file, resume=resume), env, callback, quiet)


def resume(
    run_dir: Location,
    *,
    env: Code | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Go on from the latest checkpoint. An `env` that was defined in a script must be given again."""
    settings = _as_settings(settings | {"env": env})
    forget_imported_modules()
    return _run(plan_resume(Path(run_dir), settings), env, callback, quiet)


def load(path: Location, *, model: Code | None = None, seed: int | None = None) -> Agent:
    """The policy of a run directory or a checkpoint file. A file with a custom model needs `model` named."""
    with RunLog(quiet=True):
        _, checkpoint = open_saved(Path(path), _as_settings({"model": model}), needs=("model",))
    return Agent(checkpoint.policy(), seed)


def _run(plan: Plan, env: Code | None, callback: Callback | None, quiet: bool) -> Run:
    # An id that the script itself registered is unknown to a new process, so its spec travels too.
    source = env if callable(env) else gym.registry.get(plan.config.env)
    try:
        pickled = cloudpickle.dumps(source) if source else None
    except Exception as error:
        raise UsageError(
            f"the env cannot be sent to the workers; build what it holds inside it: {error}"
        ) from error
    if not plan.config.serial:
        fork_server.warm_up(torch=plan.config.asks_for_torch)
    return Run(*run_training(plan, pickled_factory=pickled, callback=callback, quiet=quiet), pickled)


def _as_settings(keywords: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in keywords.items() if value is not None}
    if isinstance(env := settings.get("env"), gym.Env | gym.vector.VectorEnv):
        raise UsageError(
            "env must be an id, a class or a factory, not an instance: each worker builds its own"
        )
    if callable(env):
        settings["env"] = _reference(env) or f"__main__:{getattr(env, '__name__', 'factory')}"
    if isinstance(algo := settings.get("algo"), Algorithm):
        settings["algo"] = _algorithm_reference(algo)
    for name in {"algo", "model"} & settings.keys():
        settings[name] = _importable(name, settings[name])
    if isinstance(wrappers := settings.get("wrappers"), list | tuple):
        settings["wrappers"] = [_importable("a wrapper", wrapper) for wrapper in wrappers]
    return settings


def _importable(what: str, code: Any) -> Any:
    if not callable(code):
        return code
    reference = _reference(code)
    if reference is None:
        raise UsageError(
            f"{what} must be defined at the top of a module that can be imported, not in the script"
        )
    return reference


def _algorithm_reference(algorithm: Algorithm) -> str:
    """The learner's process imports it by name, and an instance does not know the name that it was given."""
    # Modules are listed in the order in which their imports ended, so the one that defines it comes first.
    for module_name, module in list(sys.modules.items()):
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if value is algorithm and module_name not in ("__main__", "__mp_main__"):
                return f"{module_name}:{name}"
    raise UsageError("algo must be defined at the top of a module that can be imported, not in the script")


def _reference(code: Callable[..., Any]) -> str | None:
    module, name = getattr(code, "__module__", "__main__"), getattr(code, "__qualname__", "")
    if module == "__main__" or getattr(sys.modules.get(module), name, None) is not code:
        return None
    return f"{module}:{name}"
