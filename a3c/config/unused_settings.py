"""Finds the settings that a user gave and that will have no effect, so that none is ignored in silence."""

from collections.abc import Collection

from a3c.algorithms import Algorithm
from a3c.config.common import CommonSettings
from a3c.config.fields import settings_of
from a3c.config.settings import BEFORE_THEY_EXISTED, Config

BATCHING = ("batch", "credits", "max_lag")
LAG_CORRECTION = ("rho_bar", "c_bar")


def unused_settings(config: Config, algorithm: Algorithm, given: Collection[str]) -> dict[str, str]:
    """Each such setting, with what it is that does not use it."""
    unused = {}
    for name in given:
        of_another = name not in settings_of(CommonSettings) | settings_of(algorithm.settings)
        if of_another or name in algorithm.unused:
            unused[name] = f"--algo {config.algo}"
        elif name == "failure_reward" and config.on_failure == "ignore":
            unused[name] = "--on-failure ignore"
        elif name == "teacher_steps" and not config.teacher:
            unused[name] = "a run without --teacher"
        elif name == "popart" and len(config.tasks) < 2:
            unused[name] = "a run without several tasks"
        elif name == "opponent" and not (config.self_play or config.eval_every or config.final_eval):
            unused[name] = "a run without evaluations"
        elif name == "rebuild_every" and config.serial:
            unused[name] = "--serial"
        elif name in BATCHING and config.sync:
            unused[name] = "a synchronous run"
        elif name in (*BATCHING, *LAG_CORRECTION) and algorithm.actors_learn and not config.listen:
            unused[name] = f"--algo {config.algo} without remote workers"
    return unused


def lists_every_setting(names: Collection[str]) -> bool:
    """True of a run's own config.toml. Nobody chose what it holds, so none of it deserves a warning."""
    always_stored = [name for name, own in settings_of(CommonSettings).items() if own.default is not None]
    return all(name in names for name in always_stored if name not in BEFORE_THEY_EXISTED)
