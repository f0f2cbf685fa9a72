"""Who races whom, on which env, and to what score."""

import math
from dataclasses import dataclass

PEER_SECONDS = 600  # a run that has not reached the target by then counts as this long
LIMIT = "limit"
CARTPOLE, ACROBOT, LANDER = "Metered-CartPole-v1", "Metered-Acrobot-v1", "Metered-LunarLander-v3"
UNEVEN, CHEETAH = "Uneven-CartPole-v1", "Metered-HalfCheetah-v5"
VECTOR_METER = "--wrapper metered_vector:VectorMeter"


@dataclass(frozen=True)
class Entrant:
    """`command` may use {seed}, {folder} and {here}. It runs under the peer's Python, or else under ours."""

    command: str
    peer: str | None = None
    seconds: float = PEER_SECONDS
    to_end: bool = False  # goes on past the target, to show that it holds its score
    scored: bool = True  # or else it runs for its steps per second alone
    seeds: float = math.inf  # the most that it is worth the wait


@dataclass(frozen=True)
class Contest:
    entrants: dict[str, Entrant]
    target: float = math.inf
    seeds: int = 5


def ours(env: str, flags: str, *, to_end: bool = True, seconds: float = PEER_SECONDS) -> Entrant:
    command = f"-m a3c train --env {env} --seed {{seed}} --run-dir {{folder}} {flags}"
    return Entrant(command, seconds=seconds, to_end=to_end)


def algorithms(env: str, flags: str, *names: str) -> dict[str, Entrant]:
    return {name: ours(f"metered:{env}", f"--algo {name.lower()} {flags}") for name in names}


def sb3(algo: str, env: str, envs: str = "", seeds: float = math.inf) -> Entrant:
    return Entrant(f"{{here}}/entrants/peer_sb3.py {algo} {env} {{seed}} {envs}", "sb3", seeds=seeds)


def limit(env: str, processes: str = "") -> dict[str, Entrant]:
    return {LIMIT: Entrant(f"{{here}}/limit.py {env} {processes}", seconds=6, scored=False)}


def uneven(workers: int, impala: str, ppo: str) -> dict[str, Entrant]:
    flags = f"--preset cartpole --workers {workers} --envs-per-worker 1"
    return {
        "IMPALA": ours(f"metered:{UNEVEN}", f"{flags} --algo impala {impala}", to_end=False),
        "PPO": ours(f"metered:{UNEVEN}", f"{flags} {ppo}", to_end=False),
    } | limit(UNEVEN, str(workers))


def mujoco(env: str) -> dict[str, Entrant]:
    # The peer's rate is steady, and 1M of its steps would take a quarter of an hour.
    peer = Entrant(
        f"{{here}}/entrants/peer_sb3.py ppo {env} {{seed}}", "sb3", seconds=35, scored=False, seeds=2
    )
    return {"SB3 PPO": peer} | algorithms(env, "--preset mujoco --steps 1M", "PPO") | limit(env)


CONTESTS = {
    "cartpole": Contest(
        algorithms(CARTPOLE, "--preset cartpole", "PPO", "IMPALA")
        | limit(CARTPOLE)
        | algorithms(CARTPOLE, "--preset cartpole", "A3C")
        | {"A3C, 16 workers": ours(f"metered:{CARTPOLE}", "--preset cartpole --algo a3c --workers 16")}
        | {
            "SB3 PPO": sb3("ppo", CARTPOLE),
            "SBX PPO": Entrant(f"{{here}}/entrants/peer_sbx_ppo.py {CARTPOLE} {{seed}}", "sbx"),
            "PufferLib": Entrant(
                f"{{here}}/entrants/peer_pufferlib.py {CARTPOLE} {{seed}} {{folder}}", "pufferlib"
            ),
            "Sample Factory": Entrant(
                f"{{here}}/entrants/peer_sample_factory.py {CARTPOLE} {{seed}} {{folder}}",
                "sample_factory",
            ),
            "RLlib PPO": Entrant(f"{{here}}/entrants/peer_rllib.py ppo {CARTPOLE} {{seed}}", "rllib"),
        },
        target=475,
    ),
    "native": Contest(
        {
            "IMPALA, native": ours(
                "CartPole-v1", f"--algo impala --vector --envs-per-worker 256 --steps 4M {VECTOR_METER}"
            ),
            "IMPALA": ours(f"metered:{CARTPOLE}", "--preset cartpole --algo impala"),
        },
        target=475,
    ),
    "acrobot": Contest(
        algorithms(ACROBOT, "--preset acrobot", "PPO", "IMPALA", "A3C")
        | limit(ACROBOT)
        | {"SB3 PPO": sb3("ppo", ACROBOT, seeds=2)},
        target=-100,
    ),
    "lunarlander": Contest(
        algorithms(LANDER, "--preset lunarlander", "PPO")
        | limit(LANDER)
        | {"SB3 PPO": sb3("ppo", LANDER, seeds=1)},
        target=200,
    ),
    "pendulum": Contest(algorithms("Metered-Pendulum-v1", "--preset pendulum", "PPO"), target=-200),
    "uneven": Contest(
        uneven(16, "--rollout 128 --credits 2", "--credits 2 --lr 2e-3")
        | {"SB3 PPO": sb3("ppo", UNEVEN, "16", seeds=1)},
        target=475,
    ),
    "uneven-64": Contest(
        uneven(
            64, "--rollout 128 --credits 2 --batch 512", "--batch 2048 --minibatch 512 --epochs 4 --lr 3e-3"
        ),
        target=475,
    ),
    # The targets are CleanRL's published PPO returns on v4, after 1M steps.
    "halfcheetah": Contest(
        mujoco(CHEETAH) | algorithms(CHEETAH, "--preset mujoco --steps 400k", "IMPALA", "A3C"), target=1443
    ),
    "hopper": Contest(mujoco("Metered-Hopper-v5"), target=2383),
    "spread": Contest(
        {
            "PPO": ours("metered_agents:spread", "", to_end=False),
            "SB3 PPO": Entrant("{here}/entrants/peer_supersuit.py {seed}", "supersuit", seconds=900),
            "RLlib PPO": Entrant("{here}/entrants/peer_rllib_agents.py {seed}", "rllib", seconds=900),
        },
        target=-11,
    ),
    "memory": Contest(
        {
            f"{algo}, {workers} workers, {steps} steps": ours(
                f"metered:{CARTPOLE}",
                f"--preset cartpole --algo {algo.lower()} --workers {workers} --steps {steps}",
            )
            for algo in ("IMPALA", "A3C")
            for workers, steps in ((2, "300k"), (2, "3M"), (20, "300k"))
        },
        seeds=1,
    ),
    "replay-memory": Contest(
        algorithms("Metered-Pendulum-v1", "--preset none --workers 16 --steps 20k", "SAC")
        | algorithms(CARTPOLE, "--preset none --workers 16 --steps 20k", "DQN"),
        seeds=1,
    ),
    "pong": Contest(
        {
            "IMPALA": ours(
                "PongNoFrameskip-v4",
                f"--algo impala --network cnn --rollout 16 --optimizer adam {VECTOR_METER}",
                seconds=40,
            ),
            "SB3 A2C": Entrant("{here}/entrants/peer_sb3_pong.py {seed}", "sb3", seconds=40),
        }
    ),
}
