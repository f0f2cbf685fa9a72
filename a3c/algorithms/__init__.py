"""The algorithms that `--algo` names. Each file declares one: its settings, its defaults and its rule.

A declaration imports nothing heavy, so that a mistyped command fails at once. The updates themselves are in
learner/rules/, except for A3C's, which its actors make in workers/acting/a3c_update.py.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from a3c import references
from a3c.config.common import CommonSettings
from a3c.config.fields import Setting, read_values, settings_of
from a3c.errors import UsageError, unknown

BUILT_IN = {
    "ppo": "a3c.algorithms.ppo:PPO",
    "impala": "a3c.algorithms.impala:IMPALA",
    "a3c": "a3c.algorithms.a3c:A3C",
    "a2c": "a3c.algorithms.a2c:A2C",
    "trpo": "a3c.algorithms.trpo:TRPO",
    "acktr": "a3c.algorithms.acktr:ACKTR",
    "sac": "a3c.algorithms.sac:SAC",
    "td3": "a3c.algorithms.td3:TD3",
    "ddpg": "a3c.algorithms.ddpg:DDPG",
    "dqn": "a3c.algorithms.dqn:DQN",
}
NAMES = BUILT_IN | {"auto": "a3c.auto:AUTO"}
# Keywords of `a3c.train`, and keys of stored settings, that are not settings themselves.
RESERVED_NAMES = ("callback", "config", "extra_settings", "format", "head", "quiet", "resume", "run_dir")


@dataclass(frozen=True)
class NoSettings:
    """The settings of an algorithm that needs only the common ones."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the algorithm has no setting {name!r}: give its a3c.Algorithm `settings=`")


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """All that the rest of a3c needs to know about a learning algorithm."""

    rule: str | type  # the class that learns; as "module:Class", only the learner imports it
    settings: type = NoSettings  # a dataclass; the rule finds an instance in `self.settings`
    defaults: Mapping[str, Any] = field(default_factory=dict)  # what it changes in the settings' defaults
    unused: tuple[str, ...] = ()  # common settings that it ignores; a user who gives one is warned
    check: Callable[[CommonSettings], None] | None = None  # raises ValueError for what it cannot work with
    head: str = "stochastic"  # how actors turn the network's outputs into actions; see policies/heads.py
    actor: Literal["sender", "hogwild"] = "sender"  # hogwild actors make A3C's update themselves
    distributed_rule: str | None = None  # in place of `rule`, when there are several learners
    is_chosen_later: bool = False  # it only stands in, until the env has been measured; see auto/

    def __post_init__(self) -> None:
        if not (isinstance(self.settings, type) and dataclasses.is_dataclass(self.settings)):
            raise UsageError(f"`settings` must be a class with @dataclass on it, not {self.settings!r}")
        if any(isinstance(value, dataclasses.Field) for value in vars(self.settings).values()):
            raise UsageError(f"{self.settings.__name__} needs a @dataclass of its own")
        own = settings_of(self.settings)
        for name in own:
            _check_name(name)
        known = settings_of(CommonSettings) | own
        for name in self.unused:
            if name not in known:
                raise UsageError(f"`unused` is for common settings: {unknown('one', name, known)}")
        for name in self.defaults:
            if name not in known:
                raise UsageError(
                    f"`defaults` is for common and declared settings: {unknown('one', name, known)}"
                )
        try:
            read_values({name: known[name] for name in (*own, *self.defaults)}, self.defaults)
        except UsageError as error:
            raise UsageError(f"the algorithm declares a bad default: {error}") from error

    @property
    def actors_learn(self) -> bool:
        return self.actor == "hogwild"

    def read_settings(self, values: Mapping[str, Any]) -> Any:
        """An instance of `settings`, parsed and checked, from those of the values that it has a field for."""
        parsed = read_values(settings_of(self.settings), values)
        try:
            return self.settings(**parsed)
        except ValueError as error:  # from the class's own `__post_init__`
            raise UsageError(str(error)) from error

    def check_config(self, config: CommonSettings) -> None:
        try:
            if self.check:
                self.check(config)
        except ValueError as error:
            raise UsageError(str(error)) from error


def _check_name(name: str) -> None:
    if name in settings_of(CommonSettings):
        raise UsageError(f"every algorithm has the setting {name}; change its default in `defaults`")
    if name in RESERVED_NAMES:
        raise UsageError(f"a setting cannot be named {name}: a3c uses that name itself")
    if name != name.lower():
        raise UsageError(f"a setting cannot be named {name}: its name must be in lower case")
    if name.startswith("no_"):
        raise UsageError(f"a setting cannot be named {name}: flags that begin with --no- turn a setting off")


def built_in_settings() -> dict[str, Setting]:
    """Those of every built-in algorithm. This imports each one, so call it only when one's are not enough."""
    return {name: own for algo in BUILT_IN for name, own in settings_of(built_in(algo).settings).items()}


def built_in(name: str) -> Algorithm:
    if name not in NAMES:
        raise UsageError(f"{unknown('algo', name, NAMES)} (one of your own is named as module:NAME)")
    algorithm: Algorithm = references.find(NAMES[name])
    return algorithm
