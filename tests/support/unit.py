"""Envs on the FMI unit that is built from unit.c."""

import itertools

import a3c


def tank(path, **changes):
    settings = {
        "inputs": {"pump": (0, 1)},
        "outputs": ["tank.level", "target"],
        "step_size": 0.3,
        "reward": lambda values: -abs(values["tank.level"] - values["target"]),
    }
    return a3c.FmuEnv(path, **settings | changes)


def bursting(path, context):
    episodes = itertools.count()

    def start(rng):
        return {"target": rng.uniform(0.2, 0.8), "burst": 0 if next(episodes) % 50 == 10 else 9}

    return tank(path, start=start, context=context)
