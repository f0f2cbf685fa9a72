"""What one SAC update costs at HalfCheetah's sizes, beside its matrix products alone, and beside rl-tools'.

An update is all that the learner's job does for it, from drawing the minibatch to the delta for the actors.
The measurements take turns on one core, and each ratio is the median over the turns.
"""

import itertools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# As in a learner's process. These are read as NumPy is imported.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
os.environ.pop("OPENBLAS_CORETYPE", None)  # see `peers.use_the_whole_processor`
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
from gymnasium.spaces import Box
from peers import ROOT, python_of

import a3c
from a3c.config.layers import resolve
from a3c.config.lookup import own_settings
from a3c.data.gym_spaces import read_spaces
from a3c.learner.model import Model
from a3c.policies.heads import QUANTILES

OBSERVATIONS, ACTIONS = 17, 6
SIZES = {"hidden": (64, 64), "critic_hidden": (128, 128), "minibatch": 128, "actor_every": 2}
CONFIG = resolve(
    {"env": "HalfCheetah-v5", "algo": "sac", "preset": "none", "seed": 0, "device": "cpu"}, SIZES
)
TURNS, UPDATES_PER_TURN = 100, 32
RNG = np.random.default_rng(0)


def random_rollout(length: int, envs: int) -> a3c.Rollout:
    """Some episodes terminate, so that the learner has to pick the lower critic."""
    grid = length, envs
    rewards = RNG.standard_normal(grid, np.float32)
    return a3c.Rollout(
        observations={"observation": RNG.standard_normal((length + 1, envs, OBSERVATIONS))},
        final_observations={"observation": np.zeros((0, OBSERVATIONS))},
        state=np.zeros((envs, 0), np.float32),
        actions=RNG.uniform(-1, 1, (*grid, ACTIONS)).astype(np.float32),
        log_probs=np.zeros(grid, np.float32),
        rewards=rewards,
        running_returns=rewards,
        terminated=RNG.random(grid) < 0.001,
        truncated=np.zeros(grid, bool),
        valid=np.ones(grid, bool),
    )


def updates_with(held: int, folder: Path) -> Callable[[], None]:
    """A turn of updates by a learner whose replay holds that many steps."""
    spaces = read_spaces(Box(-np.inf, np.inf, (OBSERVATIONS,), np.float64), Box(-1, 1, (ACTIONS,)))
    model = Model(resolve(CONFIG.to_dict(), {"replay_size": 1_100_000}), spaces)
    model.start(None, folder, weights_only=False)
    for _ in range(4):  # large parts, each of which allows more updates than the benchmark makes
        model.learner.observe(random_rollout(1000, held // 4000))

    def turn() -> None:
        until = model.learner.updates + UPDATES_PER_TURN
        while model.learner.updates < until:
            model.apply(model.compute(model.learner.next_update(0, 0.0)))

    return turn


def products_alone() -> Callable[[], None]:
    """A turn of the same updates' products, on contiguous arrays and into arrays that exist already."""
    settings = own_settings(CONFIG)
    rows = settings.minibatch
    actor = [(1, *shape) for shape in itertools.pairwise([OBSERVATIONS, *CONFIG.hidden, 2 * ACTIONS])]
    widths = [OBSERVATIONS + ACTIONS, *settings.critic_hidden, QUANTILES]
    critics = [(2, *shape) for shape in itertools.pairwise(widths)]

    def forward(layers: list[tuple[int, int, int]]) -> list[tuple[int, int, int, int]]:
        return [(count, rows, inputs, outputs) for count, inputs, outputs in layers]

    def to_inputs(layers: list[tuple[int, int, int]]) -> list[tuple[int, int, int, int]]:
        return [(count, rows, outputs, inputs) for count, inputs, outputs in layers]

    def to_weights(layers: list[tuple[int, int, int]]) -> list[tuple[int, int, int, int]]:
        return [(count, inputs, rows, outputs) for count, inputs, outputs in layers] + to_inputs(layers[1:])

    for_critics = forward(actor) + forward(critics) + forward(critics) + to_weights(critics)
    to_actions = to_inputs([(2, ACTIONS, widths[1]), *critics[1:]])
    for_actor = forward(actor) + forward(critics) + to_actions + to_weights(actor)
    arrays = {
        (count, m, k, n): [RNG.random((count, *shape), np.float32) for shape in ((m, k), (k, n), (m, n))]
        for count, m, k, n in for_critics + for_actor
    }
    products = [arrays[sizes] for sizes in for_critics * settings.actor_every + for_actor]

    def turn() -> None:
        for left, right, out in products * (UPDATES_PER_TURN // settings.actor_every):
            np.matmul(left, right, out=out)

    return turn


def updates_of(peer: subprocess.Popen[str]) -> Callable[[], None]:
    def wait_for(word: str) -> None:
        """Reads past whatever else it prints, as it compiles and as it trains."""
        if not any(line.rstrip().endswith(word) for line in peer.stdout or ()):
            raise SystemExit(f"rl-tools ended before it was {word}")

    def turn() -> None:
        print(UPDATES_PER_TURN, file=peer.stdin, flush=True)
        wait_for("done")

    wait_for("ready")
    return turn


def main() -> None:
    command = [python_of("rltools"), ROOT / "benchmarks/entrants/peer_rltools.py", "updates"]
    variables = os.environ | {"PYTHONPATH": str(ROOT / "benchmarks")}
    with (
        tempfile.TemporaryDirectory() as first,
        tempfile.TemporaryDirectory() as second,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables
        ) as peer,
    ):
        work = {
            "products alone": products_alone(),
            "100k steps held": updates_with(100_000, Path(first)),
            "1M steps held": updates_with(1_000_000, Path(second)),
            "rl-tools": updates_of(peer),
        }
        times: dict[str, list[float]] = {name: [] for name in work}
        for _ in range(TURNS):
            for name, turn in work.items():
                began = time.perf_counter()
                turn()
                times[name].append((time.perf_counter() - began) / UPDATES_PER_TURN)
    for name, own in times.items():
        print(f"{name}: {1000 * statistics.median(own):.3f} ms an update")
    for before, name in itertools.pairwise(times):
        ratios = [ours / theirs for ours, theirs in zip(times[name], times[before], strict=True)]
        low, median, high = statistics.quantiles(ratios)
        print(f"{name} / {before}: {median:.2f} (quartiles {low:.2f} and {high:.2f})")


if __name__ == "__main__":
    main()
