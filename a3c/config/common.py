"""The settings that every algorithm has. Each group's docstring is its heading in `--help`."""

from typing import Any

from a3c.config.fields import setting, settings_group
from a3c.config.parsers import address, command, host_and_any_port, keywords, name, seconds, texts
from a3c.variants import Stage, Task, read_stages, read_tasks

NETWORKS = ("auto", "mlp", "linear", "cnn", "cnn-small", "cnn-fast", "resnet")


# fmt: off
@settings_group
class EnvSettings:
    """The environment to train on."""

    env: str = setting("", "Gymnasium id, module:Env-id or module:callable", basic=True)
    program: str | None = setting(None, "a simulator's command, in place of --env", parse=command, basic=True)
    env_args: dict[str, Any] = setting({}, "argument of the env; repeatable", parse=keywords, basic=True)
    wrappers: tuple[str, ...] = setting((), "module:callable that wraps the env; repeatable", parse=texts)
    max_episode_steps: int | None = setting(None, "truncate longer episodes", low=1)
    vector: bool = setting(False, "use the id's native vector env")
    atari: bool = setting(False, "standard Atari preprocessing", fixed=True)
    life_loss: bool = setting(False, "in training, a drop in info['lives'] ends the return")
    input_rules: int = setting(2, "1 reads masks and scales inputs as a3c 0.1 did", low=1, high=2, fixed=True)
    rebuild_every: int | None = setting(None, "episodes per env until a worker starts anew", low=1)


@settings_group
class StudySettings:
    """Teachers, stages and tasks."""

    teacher: str | None = setting(None, "module:callable, a controller to imitate", basic=True, fixed=True)
    teacher_steps: int | None = setting(None, "how many it plays; unset, a few thousand", low=1, high=10**6)
    demos: str | None = setting(None, "a trace or a Minari dataset to imitate", fixed=True)
    stages: tuple[Stage, ...] = setting((), "one of [[stages]]; repeatable", parse=read_stages)
    tasks: tuple[Task, ...] = setting((), "one of [[tasks]]; repeatable", parse=read_tasks)
    popart: bool = setting(True, "scale each task's rewards and values apart", fixed=True)


@settings_group
class MultiAgentSettings:
    """Envs with several agents."""

    groups: tuple[str, ...] = setting((), "agents that share a policy; repeatable", parse=texts, fixed=True)
    state_critic: bool = setting(True, "the critic also sees the env's state()", fixed=True)
    self_play: bool = setting(False, "in a game, meet its earlier versions", fixed=True)
    opponent: str | None = setting(None, "in evaluation: random, self, module:callable or a checkpoint")


@settings_group
class RunSettings:
    """What runs, for how long, and what it records."""

    algo: str = setting("ppo", "a built-in algorithm, or module:name", parse=name, basic=True, fixed=True)
    preset: str = setting("auto", "tuned settings; auto goes by the env's id", parse=name, basic=True,
                          fixed=True)
    steps: int | None = setting(None, "total env steps (default 1M without a time limit)", low=1, high=10**15,
                                basic=True)
    time_limit: float | None = setting(None, "total training time", parse=seconds, positive=True, basic=True)
    target_return: float | None = setting(None, "stop at this mean of 100 episodes", basic=True)
    seed: int | None = setting(None, "default: random, and recorded", low=0, high=2**63 - 1, basic=True)
    init_from: str | None = setting(None, "start from this run's or checkpoint's weights")
    checkpoint_every: float = setting(60.0, "time between checkpoints", parse=seconds, positive=True)
    keep_checkpoints: int = setting(3, "how many of the newest to keep", low=2)
    report_every: float = setting(1.0, "time between metrics lines", parse=seconds, low=0.05)
    track: str | None = setting(None, "also send the metrics there", choices=("wandb", "mlflow"))
    eval_every: int | None = setting(None, "steps between evaluations; keeps the best", low=1, basic=True)
    eval_episodes: int = setting(10, "episodes per evaluation", low=1, high=10**6)
    eval_env_args: dict[str, Any] = setting({}, "env argument for evaluation; repeatable", parse=keywords)
    final_eval: bool = setting(False, "print an evaluation when training ends")


@settings_group
class WorkerSettings:
    """The processes that step envs."""

    workers: int | None = setting(None, "actor processes here (default: one per core)", low=0, high=1024,
                                  basic=True)
    envs_per_worker: int = setting(1, "envs that share a forward pass", low=1, high=4096, basic=True)
    listen: str | None = setting(None, "accept remote workers; port 0 picks one", parse=address, basic=True)
    announce: str | None = setting(None, "the HOST or HOST:PORT that workers are told to dial",
                                   parse=host_and_any_port)
    sync: bool = setting(False, "each update takes one fresh rollout per worker", fixed=True)
    serial: bool = setting(False, "run in one process, for breakpoints", basic=True)
    credits: int = setting(1, "rollouts that a worker may have waiting", low=1, high=16, fixed=True)
    max_lag: int | None = setting(None, "drop rollouts older than this many updates", low=0)


@settings_group
class TimeoutSettings:
    """How long to wait before something counts as failed."""

    env_timeout: float = setting(300.0, "replace a worker whose step hangs", parse=seconds, positive=True,
                                 basic=True)
    start_timeout: float = setting(900.0, "the same for building an env", parse=seconds, positive=True)
    close_timeout: float = setting(30.0, "the same for closing it", parse=seconds, positive=True)
    link_timeout: float = setting(20.0, "silence after which a link counts as cut", parse=seconds, low=1)
    patience: float = setting(3600.0, "how long to retry an env that has worked", parse=seconds, low=0)


@settings_group
class NetworkSettings:
    """The policy's network."""

    network: str = setting("auto", "auto is a CNN with images, else mlp", choices=NETWORKS, basic=True,
                           fixed=True)
    hidden: tuple[int, ...] = setting((64, 64), "widths of the MLP", low=1, high=8192, basic=True, fixed=True)
    recurrent: str = setting("none", "memory", choices=("none", "lstm", "gru"), basic=True, fixed=True)
    recurrent_size: int = setting(128, "its width", low=1, high=4096, fixed=True)
    model: str | None = setting(None, "module:callable that builds your nn.Module", basic=True)
    sigma: str = setting("free", "Gaussian sigma: a free parameter or a network output",
                         choices=("free", "output"), fixed=True)
    initial_sigma: float = setting(0.5, "in half-widths of the action range", low=0.02, high=4)
    backend: str = setting("auto", "auto uses NumPy for mlp and linear", choices=("auto", "torch"))
    normalize_observations: bool = setting(True, "by running moments; pixels in cnn-fast", fixed=True)
    normalize_rewards: bool = setting(True, "by the return's running deviation", fixed=True)


@settings_group
class LearningSettings:
    """Learning, under any algorithm."""

    lr: float = setting(5e-4, "learning rate", low=0, basic=True)
    anneal: bool = setting(True, "lower the rate linearly to 0 over the run")
    gamma: float = setting(0.99, "discount", low=0, high=1, basic=True, fixed=True)
    rollout: int = setting(32, "steps per env in a rollout", low=1, high=65536, basic=True, fixed=True)
    batch: int = setting(512, "steps per update, in whole rollouts", low=1, high=2**22, basic=True)
    max_grad_norm: float = setting(0.5, "cap on the gradient's norm", positive=True)
    optimizer: str = setting("adam", "A3C shares its statistics", choices=("adam", "rmsprop"), fixed=True)
    epsilon: float = setting(1e-5, "the optimiser's; RMSProp's is inside the root", positive=True)
    reward_scale: float = setting(1.0, "multiplies rewards in learning", positive=True)
    clip_rewards: bool = setting(False, "learn from rewards clipped to +-1", fixed=True)
    on_failure: str = setting("penalize", "what is learned from a step that the env fails on",
                              choices=("penalize", "ignore"))
    failure_reward: float | None = setting(None, "its reward; unset, it is worth less than going on",
                                           low=-1e30, high=1e30)
    device: str = setting("auto", "where the learner computes", choices=("auto", "cpu", "cuda"))
# fmt: on


@settings_group
class CommonSettings(
    LearningSettings,
    NetworkSettings,
    TimeoutSettings,
    WorkerSettings,
    RunSettings,
    MultiAgentSettings,
    StudySettings,
    EnvSettings,
):
    """All of the groups above."""
