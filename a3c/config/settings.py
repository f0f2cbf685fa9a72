"""`Config`: the complete, checked settings of a run."""

import dataclasses
import pprint
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from a3c.algorithms import built_in
from a3c.algorithms.ppo import PPOSettings
from a3c.algorithms.trpo import NaturalSettings
from a3c.config import parsers
from a3c.config.common import CommonSettings
from a3c.config.fields import NOT_A_SETTING, by_field_name, settings_of, validate
from a3c.config.other_names import unknown_setting
from a3c.errors import UsageError
from a3c.trust import CODE_FLAGS, unconfirmed_code
from a3c.variants import EnvChange, combined

# How a run behaves whose files were written before these settings existed.
BEFORE_THEY_EXISTED = {
    "on_failure": "ignore",
    "input_rules": 1,
    "stages": (),
    "tasks": (),
    "popart": True,
    "groups": (),
    "state_critic": True,
    "self_play": False,
}
SELF_PLAY_EVALUATIONS = 10  # in a run
SELF_PLAY_EVALUATION_STEPS = 100_000  # between two of them, if the run has no --steps


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(PPOSettings, NaturalSettings):
    """The on-policy algorithms' settings. Users' programs read these from a `Config` of any algorithm."""


@dataclass(frozen=True, kw_only=True)
class Config(OnPolicySettings, CommonSettings):
    """A complete, checked set of settings. `layers.resolve` makes one from the user's input.

    It never imports a user's algorithm, so workers and saved policies do not need that module.
    """

    head: str = field(default="stochastic", metadata=NOT_A_SETTING)
    # The algorithm's own settings that are not among the fields above.
    extra_settings: dict[str, Any] = field(default_factory=dict, metadata=NOT_A_SETTING)

    def __post_init__(self) -> None:
        validate(self)
        if self.program and self.env:
            raise UsageError("--program takes the place of --env; give only one of them")
        if self.program and (self.env_args or self.eval_env_args):
            raise UsageError("--program takes no --env-arg; put its arguments in the command")
        if self.serial and self.listen:
            raise UsageError("--serial does not support --listen")
        if self.announce and not self.listen:
            raise UsageError("--announce needs --listen")
        if self.workers == 0 and not self.listen:
            raise UsageError("--workers 0 needs --listen, or nothing would step")
        if self.clip_rewards and abs(self.failure_reward or 0) > 1:
            raise UsageError("--clip-rewards would cut --failure-reward to 1 or -1; give one within those")
        if not self.hidden:
            raise UsageError("hidden: an MLP needs a layer; for none, use --network linear")
        if self.has_variants:
            self._check_variants()
        if self.self_play and any(
            target is not None for target in (self.target_return, *(s.until_return for s in self.stages))
        ):
            raise UsageError("the mean return of --self-play says nothing, so it cannot be a target")
        if ":" not in self.algo:
            algorithm = built_in(self.algo)
            algorithm.check_config(self)
            object.__setattr__(self, "head", algorithm.head)

    def _check_variants(self) -> None:
        for stage, task in self.variant_indices():
            change, where = self._change(stage, task), self.variant_name(stage, task)
            if not change.simulator:
                raise UsageError(f"{where} has no env; give it one, or give the run one")
            if change.program and change.env_args:
                raise UsageError(f"{where}: a program takes no env-args; put its arguments in the command")

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> "Config":
        """Takes the fields under any spelling of their names."""
        values = by_field_name(settings)
        refuse_unknown(values, [field.name for field in dataclasses.fields(cls)])
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        """Plain values that TOML, JSON and msgpack all keep, and that `from_dict` takes back."""
        return _plain(vars(self)) | {"extra_settings": dict(self.extra_settings)}

    @property
    def simulator(self) -> str:
        """The env or the program, as messages name it. Of several, the first task's in the last stage."""
        return self.program or self.env or self._change(-1, 0).simulator

    @property
    def has_variants(self) -> bool:
        return bool(self.stages or self.tasks)

    @property
    def popart_tasks(self) -> int:
        """How many tasks have a scale and a value of their own: all, or 0."""
        is_needed = self.popart and self.normalize_rewards and len(self.tasks) > 1
        return len(self.tasks) if is_needed else 0

    @property
    def is_taught(self) -> bool:
        return bool(self.teacher or self.demos)

    @property
    def steps_between_evaluations(self) -> int | None:
        """Self-play has evaluations unasked, since its own returns show no progress."""
        if self.eval_every or not (self.self_play and self.fixed_opponent):
            return self.eval_every
        return max(1, self.steps // SELF_PLAY_EVALUATIONS) if self.steps else SELF_PLAY_EVALUATION_STEPS

    @property
    def fixed_opponent(self) -> str | None:
        """Who plays the other sides in an evaluation. With None, the policy plays every agent."""
        if self.opponent and self.opponent.lower() == "self":
            return None
        return self.opponent or ("random" if self.self_play else None)

    def variant_indices(self) -> list[tuple[int, int]]:
        """Each stage with each task. A run without either counts as having one."""
        stages, tasks = range(len(self.stages) or 1), range(len(self.tasks) or 1)
        return [(stage, task) for stage in stages for task in tasks]

    def variant(self, stage: int, task: int) -> "Config":
        """The settings that build the env of one task in one stage."""
        if not self.has_variants:
            return self
        change = self._change(stage, task)
        own: dict[str, Any] = {"env": change.env, "program": change.program, "env_args": change.env_args}
        return dataclasses.replace(self, stages=(), tasks=(), **own)

    def variant_name(self, stage: int, task: int) -> str:
        parts = []
        if self.tasks:
            parts.append(f"task {self.tasks[task].name!r}")
        if self.stages:
            parts.append(f"stage {self.stages[stage].name!r}")
        return " in ".join(parts)

    def _change(self, stage: int, task: int) -> EnvChange:
        run, same = EnvChange(env=self.env, program=self.program, env_args=self.env_args), (EnvChange(),)
        return combined(run, (self.stages or same)[stage], (self.tasks or same)[task])

    @property
    def asks_for_torch(self) -> bool:
        """Whether actors need torch whatever the env's spaces turn out to be."""
        in_numpy = self.network in ("auto", "mlp", "linear") and self.recurrent == "none"
        return not in_numpy or bool(self.model) or self.backend == "torch"

    @property
    def uses_fast_cnn(self) -> bool:
        """Whether the network is `cnn-fast`, which a user's model replaces."""
        return self.network == "cnn-fast" and not self.model

    @property
    def hindsight(self) -> bool:
        """The one setting of the replay algorithms that workers act on."""
        return self.extra_settings.get("hindsight") is True

    def scored_on(self, stage: int = -1, *, in_evaluation: bool = False) -> tuple[object, ...]:
        """The settings that make the env what it is. Returns can be compared only where these are equal."""
        if self.has_variants:
            variants = (self.variant(stage, task) for task in range(len(self.tasks) or 1))
            return tuple(variant.scored_on(in_evaluation=in_evaluation) for variant in variants)
        arguments = self.env_args | self.eval_env_args if in_evaluation else self.env_args
        # As text, since NaN does not equal itself. At this width, pprint sorts every dict and set.
        text = pprint.pformat(arguments, width=1)
        opponent = self.fixed_opponent if in_evaluation else None
        return self.env, self.program, text, self.wrappers, self.max_episode_steps, self.vector, opponent

    def progress(self, steps: int, seconds: float) -> float:
        """The share of the run that is done, by whichever limit is nearer."""
        by_steps = steps / self.steps if self.steps else 0.0
        by_time = seconds / self.time_limit if self.time_limit else 0.0
        return min(1.0, max(by_steps, by_time))

    def learning_rate(self, steps: int, seconds: float) -> float:
        if self.sync and self.steps:  # the clock would make two runs with one seed differ
            seconds = 0.0
        return self.lr * (1.0 - self.progress(steps, seconds)) if self.anneal else self.lr

    def unconfirmed_code(self, own: Collection[str] = (), among: Collection[str] = CODE_FLAGS) -> str:
        """Flags for the settings that run code, less those that the user gave (`own`) themselves."""
        return unconfirmed_code(self, own, among)


def all_settings(config: Config) -> dict[str, Any]:
    """The algorithm's own settings beside the others, as users give them."""
    return {name: getattr(config, name) for name in settings_of(Config)} | config.extra_settings


def plain_settings(config: Config) -> dict[str, Any]:
    """`all_settings` as values that a config file or a command line can hold."""
    return _plain(all_settings(config))


def refuse_unknown(names: Collection[str], known: Collection[str]) -> None:
    if problems := [str(unknown_setting(name, known)) for name in names if name not in known]:
        raise UsageError("\n".join(problems))


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has no null, and would not keep the Python types in a table of env arguments."""
    off_by_default = {name for name, declared in settings_of(Config).items() if declared.default is None}
    plain = {
        name: value for name, value in settings.items() if value is not None or name not in off_by_default
    }
    for name, value in plain.items():
        if value is None:  # left out, it could be on again
            plain[name] = "none"
        elif isinstance(value, dict):
            plain[name] = parsers.keywords_as_texts(value)
        elif name in ("stages", "tasks"):
            plain[name] = [table.as_text() for table in value]
    return plain
