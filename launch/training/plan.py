"""From what the user asked for to a checked config. Its imports are light, so mistakes fail at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config.layers import resolve, revise
from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.launch.runs import config_file

LISTENING = {"workers": 0, "listen": "*:0"}  # the defaults of `a3c learner`
SHAPING = ("network", "hidden", "recurrent", "recurrent_size", "sigma", "normalize_observations")


@dataclass(frozen=True)
class Plan:
    config: Config
    run_dir: Path | None
    resumes: bool
    ranks: int = 1

    def __post_init__(self) -> None:
        if self.ranks > 1 and (self.config.algo != "impala" or self.config.serial):
            what = "--serial" if self.config.serial else f"--algo {self.config.algo}"
            raise UsageError(f"{what} does not support several learners; only --algo impala does")


def plan_start(
    settings: Mapping[str, Any],
    run_dir: Path | None = None,
    file: Path | None = None,
    *,
    resume: bool = False,
    defaults: Mapping[str, Any] | None = None,
) -> Plan:
    """With `resume`, goes on with the run in `run_dir` if there is one."""
    layers = [config_file.read(file.expanduser()) if file else {}, settings]
    if resume and run_dir is None:
        raise UsageError("--resume needs the --run-dir to look in")
    if resume and run_dir and (run_dir.expanduser() / "config.toml").exists():
        listened = "listen" in config_file.read(run_dir.expanduser() / "config.toml")
        return plan_resume(run_dir, {} if listened else defaults or {}, *layers)
    config = resolve(defaults or {}, *layers)
    if config.init_from:
        config = resolve(defaults or {}, _network_of(config.init_from), *layers)
    return Plan(config, run_dir, resumes=False)


def plan_resume(run_dir: Path, *changes: Mapping[str, Any]) -> Plan:
    from a3c.launch.runs.run_directory import RunDirectory

    config = RunDirectory(run_dir).read_config()
    return Plan(revise(config, *changes), run_dir, resumes=True)


def _network_of(source: str) -> dict[str, Any]:
    """Saved weights bring their network along, as a preset's may have changed. Not `model`: that is code."""
    from a3c.launch.runs.run_directory import find_checkpoint

    try:
        saved = find_checkpoint(source)[1].config
    except UsageError:  # a queued job's source may not exist yet; the run reports it when it starts
        return {}
    return {name: getattr(saved, name) for name in SHAPING}
