"""From what the user asked for to a checked config. Its imports are light, so mistakes fail at once."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.algorithms import BUILT_IN, built_in
from a3c.config import layers, parsers
from a3c.config.command_line import flag_of
from a3c.config.lookup import find_algorithm_if_installed
from a3c.config.settings import Config
from a3c.config.unused_settings import lists_every_setting, unused_settings
from a3c.errors import UsageError
from a3c.launch.runs import config_file
from a3c.workers import linux

LISTENING = {"workers": 0, "listen": "*:0"}  # the defaults of `a3c learner`
NETWORK_SHAPE = (
    "network",
    "hidden",
    "recurrent",
    "recurrent_size",
    "sigma",
    "normalize_observations",
    "input_rules",
    "groups",
    "state_critic",
)


@dataclass(frozen=True)
class Plan:
    """A run that is about to start or resume, with its input checked."""

    config: Config
    run_dir: Path | None
    resumes: bool
    given: list[str]  # the settings that the user named, and that have an effect
    warnings: list[str]
    ranks: int = 1
    made_from: tuple[Mapping[str, Any], ...] = ()  # of a new run: the command's defaults, then the user's

    def __post_init__(self) -> None:
        if self.ranks == 1:
            return
        if self.config.serial:
            raise UsageError("--serial does not support several learners")
        if not find_algorithm_if_installed(self.config.algo).distributed_rule:
            able = " or ".join(name for name in BUILT_IN if built_in(name).distributed_rule)
            raise UsageError(
                f"--algo {self.config.algo} does not support several learners; only --algo {able} does"
            )


def plan_start(
    settings: Mapping[str, Any],
    run_dir: Path | None = None,
    file: Path | None = None,
    *,
    resume: bool = False,
    defaults: Mapping[str, Any] | None = None,
) -> Plan:
    """With `resume`, goes on with the run in `run_dir` if there is one."""
    if resume and run_dir is None:
        raise UsageError("--resume needs the --run-dir to look in")
    defaults, stored = defaults or {}, {}
    resumes = False
    if resume and run_dir and _has_settings(run_dir.expanduser()):
        resumes, stored = True, _stored_settings(run_dir)
    from_file = _read_file(file.expanduser(), stored, settings) if file else {}
    if resumes:
        config = layers.revise(stored, {} if "listen" in stored else defaults, from_file, settings)
        return _plan(config, run_dir, [from_file, settings], resumes=True)
    config = _resolve(defaults, from_file, settings)
    if config.init_from:
        defaults = {**defaults, **_network_of(config.init_from)}
        config = _resolve(defaults, from_file, settings)
    plan = _plan(config, run_dir, [from_file, settings], resumes=False)
    return dataclasses.replace(plan, made_from=(defaults, from_file, settings))


def plan_chosen(plan: Plan, algo: str, chosen: Mapping[str, Any]) -> Plan:
    """The same run, with the algorithm that `--algo auto` chose. It has only the warnings that are new."""
    settled = {"algo": algo, "preset": plan.config.preset, "steps": plan.config.steps}
    new = _planned_again(plan, _resolve(*plan.made_from, settled, chosen=chosen))
    return dataclasses.replace(new, made_from=(*plan.made_from, {"algo": algo}))


def plan_with_preset(plan: Plan, preset: str) -> Plan | None:
    """The same run with this preset. None if it has it already, or resumes, or the user named one."""
    typed = layers.merge(*plan.made_from).get("preset", "auto")
    if plan.resumes or preset == plan.config.preset or parsers.name(str(typed)) != "auto":
        return None
    return _planned_again(plan, _resolve(*plan.made_from, {"preset": preset}))


def plan_resume(run_dir: Path, changes: Mapping[str, Any]) -> Plan:
    return _plan(layers.revise(_stored_settings(run_dir), changes), run_dir, [changes], resumes=True)


def _resolve(*settings: Mapping[str, Any], chosen: Mapping[str, Any] | None = None) -> Config:
    return layers.resolve(*settings, chosen=chosen, cores=linux.cores())


def _plan(config: Config, run_dir: Path | None, sources: list[Mapping[str, Any]], *, resumes: bool) -> Plan:
    algorithm = find_algorithm_if_installed(config.algo)
    named = layers.merge(*sources)
    chosen = layers.merge(*(source for source in sources if not lists_every_setting(source)))
    unused = unused_settings(config, algorithm, named)
    warnings = [f"{what} does not use {flag_of(name)}" for name, what in unused.items() if name in chosen]
    if chosen.keys() & {"env_args", "eval_env_args"}:
        warnings += broken_brackets(config)
        warnings += _overridden_arguments(config)
    for stage in config.stages[:-1]:
        if stage.until_return is None and config.steps and (stage.until_steps or 0) >= config.steps:
            warnings.append(f"the run's {config.steps:,} --steps end before stage {stage.name!r} does")
            break
    if config.teacher and config.steps and (config.teacher_steps or 0) >= config.steps:
        warnings.append("--teacher-steps leaves none of the run's --steps for learning")
    return Plan(config, run_dir, resumes, [name for name in named if name not in unused], warnings)


def _planned_again(plan: Plan, config: Config) -> Plan:
    _, *sources = plan.made_from
    new = _plan(config, plan.run_dir, sources, resumes=False)
    return dataclasses.replace(new, warnings=[text for text in new.warnings if text not in plan.warnings])


def _overridden_arguments(config: Config) -> list[str]:
    tables = {"stage": config.stages, "task": config.tasks}
    return [
        f"the run's env argument {name} has no effect, since every {kind} sets its own"
        for name in config.env_args
        for kind, own in tables.items()
        if own and all(name in table.env_args for table in own)
    ]


def broken_brackets(config: Config) -> list[str]:
    """A warning for each env argument that looks meant as a list or a table, and is text."""
    return [
        f"the env argument {name} is neither a Python literal nor JSON, so it stays the text {value!r}"
        for name, value in (config.env_args | config.eval_env_args).items()
        if isinstance(value, str) and value.startswith(("[", "{", "(")) and parsers.literal(value) is value
    ]


def _read_file(file: Path, stored: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    settings = layers.merge(config_file.read(file))
    algo = layers.algo_of(layers.merge(stored, settings, flags))
    if lists_every_setting(settings) and layers.algo_of(settings) != algo:
        # Another run's config.toml, tried with another algorithm: what only its algorithm had is left out.
        known = layers.known_settings(find_algorithm_if_installed(algo))
        settings = {name: value for name, value in settings.items() if name in known}
    try:
        layers.check_names(settings, algo)
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from error
    return settings


def _has_settings(run_dir: Path) -> bool:
    return (run_dir / "config.toml").exists() or any(run_dir.glob("checkpoints/step-*.safetensors"))


def _stored_settings(run_dir: Path) -> dict[str, Any]:
    from a3c.launch.runs.run_directory import RunDirectory

    return RunDirectory(run_dir).read_settings()


def _network_of(source: str) -> dict[str, Any]:
    """The network settings of saved weights, since the preset that chose them may have changed.

    `model` is left out: it names code, which only the user may ask to import.
    """
    from a3c.storage.archive import find_checkpoint

    try:
        saved = find_checkpoint(source)[1].config
    except UsageError:  # a queued job's source may not exist yet; the run reports it when it starts
        return {}
    return {name: getattr(saved, name) for name in NETWORK_SHAPE}
