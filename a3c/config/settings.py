"""Every setting of a run, with its parser, range and line of help."""

import dataclasses
import math
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from a3c.config import parsers
from a3c.errors import UsageError, unknown

ALGORITHMS = ("ppo", "impala", "a3c", "a2c", "trpo", "acktr")
NETWORKS = ("auto", "mlp", "linear", "cnn", "cnn-small", "cnn-fast", "resnet")
CODE_FLAGS = {"env": "--env", "model": "--model", "wrappers": "--wrapper"}
T = TypeVar("T")


@dataclass(frozen=True)
class Setting:
    parse: Callable[[Any], Any]
    help: str
    low: float = -math.inf
    high: float = math.inf
    positive: bool = False
    choices: tuple[str, ...] = ()
    common: bool = False  # listed by --help, not only by --help-all
    fixed: bool = False  # a resumed run cannot change it: checkpoints or attached workers depend on it

    def read(self, typed: object) -> Any:
        value = self.parse(typed)
        if self.choices and value not in self.choices:
            raise unknown("value", value, self.choices)
        for item in value if isinstance(value, tuple) else [value]:
            if not isinstance(item, int | float):
                continue
            if self.positive and item <= 0:
                raise ValueError(f"must be above 0, not {item}")
            if item < self.low:
                raise ValueError(f"must be at least {self.low}, not {item}")
            if item > self.high:
                raise ValueError(f"must be at most {self.high}, not {item}")
        return value


def setting(default: T, parse: Callable[[Any], Any], help: str, **limits: Any) -> T:
    metadata = {"setting": Setting(parse, help, **limits)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)  # type: ignore[return-value]
    return dataclasses.field(default=default, metadata=metadata)


def settings_of(group: Any) -> dict[str, Setting]:
    return {field.name: field.metadata["setting"] for field in dataclasses.fields(group)}


def validate(group: Any) -> None:
    """Parse and range-check the fields of a frozen dataclass in place, reporting every problem at once."""
    problems = []
    for field in dataclasses.fields(group):
        typed = getattr(group, field.name)
        try:
            if typed is not None or field.default is not None:
                object.__setattr__(group, field.name, field.metadata["setting"].read(typed))
        except ValueError as error:
            problems.append(f"{field.name}: {error}")
    if problems:
        raise UsageError("\n".join(problems))


# fmt: off
@dataclass(frozen=True, kw_only=True)
class EnvSettings:
    """Environment"""

    env: str = setting("", parsers.text, "Gymnasium id, module:Env-id or module:callable", common=True)
    env_args: dict[str, Any] = setting({}, parsers.keywords, "argument of the env; repeatable", common=True)
    wrappers: tuple[str, ...] = setting((), parsers.texts, "module:callable that wraps the env; repeatable")
    max_episode_steps: int | None = setting(None, parsers.count, "truncate longer episodes", low=1)
    vector: bool = setting(False, parsers.switch, "use the id's native vector env")
    atari: bool = setting(False, parsers.switch, "standard Atari preprocessing", fixed=True)
    life_loss: bool = setting(False, parsers.switch, "in training, a drop in info['lives'] ends the return")


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """Run"""

    algo: str = setting("ppo", parsers.name, f"{', '.join(ALGORITHMS)} or module:callable", common=True,
                        fixed=True)
    preset: str = setting("auto", parsers.name, "tuned settings; auto goes by the env's id", common=True,
                          fixed=True)
    steps: int | None = setting(None, parsers.count, "total env steps (default 1M without a time limit)",
                                low=1, high=10**15, common=True)
    time_limit: float | None = setting(None, parsers.seconds, "total training time", positive=True,
                                       common=True)
    target_return: float | None = setting(None, parsers.number, "stop at this mean of 100 episodes",
                                          common=True)
    seed: int | None = setting(None, parsers.count, "default: random, and recorded", low=0, high=2**63 - 1,
                               common=True)
    init_from: str | None = setting(None, parsers.text, "start from this run's or checkpoint's weights")
    checkpoint_every: float = setting(60.0, parsers.seconds, "time between checkpoints", positive=True)
    keep_checkpoints: int = setting(3, parsers.count, "how many of the newest to keep", low=2)
    report_every: float = setting(1.0, parsers.seconds, "time between metrics lines", low=0.05)
    eval_every: int | None = setting(None, parsers.count, "steps between evaluations; keeps the best", low=1,
                                     common=True)
    eval_episodes: int = setting(10, parsers.count, "episodes per evaluation", low=1, high=10**6)
    eval_env_args: dict[str, Any] = setting({}, parsers.keywords, "env argument for evaluation; repeatable")
    final_eval: bool = setting(False, parsers.switch, "print an evaluation when training ends")


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """Workers"""

    workers: int | None = setting(None, parsers.count, "actor processes here (default: one per core)", low=0,
                                  high=1024, common=True)
    envs_per_worker: int = setting(1, parsers.count, "envs that share a forward pass", low=1, high=4096,
                                   common=True)
    listen: str | None = setting(None, parsers.address, "accept remote workers; port 0 picks one",
                                 common=True)
    sync: bool = setting(False, parsers.switch, "each update takes one fresh rollout per worker", fixed=True)
    serial: bool = setting(False, parsers.switch, "run in one process, for breakpoints", common=True)
    credits: int = setting(1, parsers.count, "rollouts that a worker may have waiting", low=1, high=16,
                           fixed=True)
    max_lag: int | None = setting(None, parsers.count, "drop rollouts older than this many updates", low=0)
    env_timeout: float = setting(300.0, parsers.seconds, "replace a worker whose step hangs", positive=True,
                                 common=True)
    start_timeout: float = setting(900.0, parsers.seconds, "the same for building an env", positive=True)
    close_timeout: float = setting(30.0, parsers.seconds, "the same for closing it", positive=True)
    link_timeout: float = setting(20.0, parsers.seconds, "silence after which a link counts as cut", low=1)
    patience: float = setting(30.0, parsers.seconds, "give up when every worker fails for this long", low=0)


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """Network"""

    network: str = setting("auto", parsers.name, "auto is cnn with images, else mlp", choices=NETWORKS,
                           common=True, fixed=True)
    hidden: tuple[int, ...] = setting((64, 64), parsers.widths, "widths of the MLP", low=1, high=8192,
                                      common=True, fixed=True)
    recurrent: str = setting("none", parsers.name, "memory", choices=("none", "lstm", "gru"), common=True,
                             fixed=True)
    recurrent_size: int = setting(128, parsers.count, "its width", low=1, high=4096, fixed=True)
    model: str | None = setting(None, parsers.text, "module:callable that builds your nn.Module", common=True)
    sigma: str = setting("free", parsers.name, "Gaussian sigma: a free parameter or a network output",
                         choices=("free", "output"), fixed=True)
    initial_sigma: float = setting(0.5, parsers.number, "in half-widths of the action range", low=0.02,
                                   high=4)
    backend: str = setting("auto", parsers.name, "auto uses NumPy for mlp and linear",
                           choices=("auto", "torch"))
    device: str = setting("auto", parsers.name, "where the learner computes", choices=("auto", "cpu", "cuda"))
    normalize_observations: bool = setting(True, parsers.switch, "by running moments; pixels in cnn-fast",
                                           fixed=True)
    normalize_rewards: bool = setting(True, parsers.switch, "by the return's running deviation", fixed=True)


@dataclass(frozen=True, kw_only=True)
class LearningSettings:
    """Learning"""

    lr: float = setting(5e-4, parsers.number, "learning rate", low=0, common=True)
    anneal: bool = setting(True, parsers.switch, "lower the rate linearly to 0 over the run")
    gamma: float = setting(0.99, parsers.number, "discount", low=0, high=1, common=True, fixed=True)
    gae_lambda: float = setting(0.95, parsers.number, "1 gives n-step returns", low=0, high=1, common=True)
    entropy: float = setting(0.003, parsers.number, "weight of the entropy bonus", low=0, common=True)
    value_weight: float = setting(0.5, parsers.number, "weight of the squared value error", low=0)
    rollout: int = setting(32, parsers.count, "steps per env in a rollout", low=1, high=65536, common=True,
                           fixed=True)
    batch: int = setting(512, parsers.count, "steps per update, in whole rollouts", low=1, high=2**22,
                         common=True)
    max_grad_norm: float = setting(0.5, parsers.number, "cap on the gradient's norm", positive=True)
    optimizer: str = setting("adam", parsers.name, "A3C shares its statistics", choices=("adam", "rmsprop"),
                             fixed=True)
    epsilon: float = setting(1e-5, parsers.number, "the optimiser's; RMSProp's is inside the root",
                             positive=True)
    reward_scale: float = setting(1.0, parsers.number, "multiplies rewards in learning", positive=True)
    clip_rewards: bool = setting(False, parsers.switch, "learn from rewards clipped to +-1", fixed=True)
    rho_bar: float = setting(1.0, parsers.number, "V-trace: cap on the ratio in errors", positive=True)
    c_bar: float = setting(1.0, parsers.number, "V-trace: cap on the ratio in traces", positive=True)


@dataclass(frozen=True, kw_only=True)
class TrustRegionSettings:
    """PPO, TRPO and ACKTR"""

    epochs: int = setting(10, parsers.count, "passes over a batch (TRPO, ACKTR: the critic's)", low=1,
                          high=1000)
    minibatch: int = setting(128, parsers.count, "steps per gradient", low=1)
    objective: str = setting("clip", parsers.name, "PPO's", choices=("clip", "adaptive-kl"), fixed=True)
    clip: float = setting(0.2, parsers.number, "PPO's range for the ratio", positive=True)
    value_clip: float | None = setting(None, parsers.number, "the same for the value", positive=True)
    target_kl: float = setting(0.03, parsers.number, "PPO stops past it; TRPO and ACKTR step to it",
                               positive=True)
    damping: float = setting(0.01, parsers.number, "added to the Fisher matrix", positive=True)
    collapse_below: float = setting(0.05, parsers.number, "PPO: entropy or sigma that is collapsed", low=0)
    collapse_updates: int = setting(3, parsers.count, "for this many updates in a row", low=1)
    on_collapse: str = setting("warn", parsers.name, "what the run then does", choices=("warn", "stop"))
# fmt: on


GROUPS = (EnvSettings, RunSettings, WorkerSettings, NetworkSettings, LearningSettings, TrustRegionSettings)


@dataclass(frozen=True, kw_only=True)
class Config(
    TrustRegionSettings, LearningSettings, NetworkSettings, WorkerSettings, RunSettings, EnvSettings
):
    """A complete, checked set of settings. `layers.resolve` layers one from the user's input."""

    def __post_init__(self) -> None:
        validate(self)
        if self.algo not in ALGORITHMS and ":" not in self.algo:
            raise unknown("algo", self.algo, ALGORITHMS)
        if conflicts := [reason for reason, holds in self._conflicts().items() if holds]:
            raise UsageError("\n".join(conflicts))

    def _conflicts(self) -> dict[str, object]:
        hogwild, natural = self.algo == "a3c", self.algo in ("trpo", "acktr")
        return {
            "--algo a3c does not support --sync; its synchronous form is --algo a2c": hogwild and self.sync,
            "--algo a2c is always synchronous; without --sync it is impala": (
                self.algo == "a2c" and not self.sync
            ),
            "--algo a3c does not support --device cuda: its actors learn, on the CPU": (
                hogwild and self.device == "cuda"
            ),
            f"--algo {self.algo} does not support --recurrent": natural and self.recurrent != "none",
            f"--algo {self.algo} does not support --on-collapse stop; only PPO has the guard": (
                self.on_collapse == "stop" and self.algo != "ppo"
            ),
            "--serial does not support --listen": self.serial and self.listen,
            "--workers 0 needs --listen, or nothing would step": self.workers == 0 and not self.listen,
            "hidden: an MLP needs a layer; for none, use --network linear": not self.hidden,
        }

    @property
    def asks_for_torch(self) -> bool:
        """Whether actors need torch whatever the env's spaces turn out to be."""
        analytic = self.network in ("auto", "mlp", "linear") and self.recurrent == "none"
        return not analytic or bool(self.model) or self.backend == "torch"

    @property
    def uses_fast_cnn(self) -> bool:
        """That network takes its images halved and standardised. A user's model never does."""
        return self.network == "cnn-fast" and not self.model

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
        """Flags for the settings that import a module, less those that the user gave (`own`) themselves."""
        env, model = [self.env] if ":" in self.env else [], [self.model] if self.model else []
        named = {"env": env, "model": model, "wrappers": list(self.wrappers)}
        pairs = [(CODE_FLAGS[name], text) for name in among if name not in own for text in named[name]]
        return shlex.join(word for pair in pairs for word in pair)

    def to_dict(self) -> dict[str, Any]:
        """Plain values that TOML, JSON and msgpack all keep, and that `from_dict` takes back."""
        plain = {name: value for name, value in vars(self).items() if value is not None}
        for name, value in plain.items():
            if isinstance(value, dict):
                plain[name] = [f"{key}={item!r}" for key, item in value.items()]
        return plain

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> "Config":
        return cls(**canonical(settings))


def canonical(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings under their field names, whatever the case or separator."""
    known = settings_of(Config)
    result: dict[str, Any] = {}
    problems = []
    for typed, value in settings.items():
        name = typed.strip().lower().replace("-", "_")
        name = name + "s" if name in ("env_arg", "eval_env_arg", "wrapper") else name
        if name not in known:
            problems.append(str(unknown("setting", typed, known)))
        elif name in result:
            problems.append(f"{name} is set twice")
        result[name] = value
    if problems:
        raise UsageError("\n".join(problems))
    return result
