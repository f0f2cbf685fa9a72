"""What every adapter offers: a step for all envs, after which each is ready for its next."""

from abc import ABC, abstractmethod
from enum import Enum
from typing import Any, NamedTuple

from a3c.arrays import Array, Arrays
from a3c.data.actions import ActionDecoder
from a3c.data.observations import ObservationBuffer
from a3c.workers.envs.recovery import EnvPool
from a3c.workers.envs.scores import EpisodeScores
from a3c.workers.vitals import Phase


class End(Enum):
    """Why a return does not go on past a step."""

    TERMINATED = "terminated"
    TRUNCATED = "truncated"
    NO_STEP = "no transition took place"


class Ending(NamedTuple):
    """The end of one env's return, at the step that was just taken."""

    env: int
    kind: End
    final_observation: Arrays | None = None  # of a truncation


class EnvAdapter(ABC):
    """Steps envs. It leaves their failures to `pool`, and their episodes' scores to `scores`."""

    def __init__(self, pool: EnvPool) -> None:
        self.pool, self.count, self._vitals = pool, pool.count, pool.vitals
        self.scores = EpisodeScores(self.count, pool.vitals)
        self._counts_lives = pool.setup.config.life_loss and pool.setup.role == "training"
        # Only a reset shows whether the env gives masks, so the spaces are known only after the first.
        observation, info = pool.instances[0].reset(pool.draw_seed())
        self.spaces = pool.instances[0].spaces(info)
        self.buffer = ObservationBuffer(self.spaces, self.count)
        self.decoder = ActionDecoder(self.spaces)
        self._begin(0, observation, info)
        for slot in range(1, len(pool.instances)):
            self.restart(slot, pool.draw_seed())
        self._vitals.open_episodes = self.count

    @abstractmethod
    def step(self, actions: Array) -> tuple[list[float], list[Ending]]:
        """Afterwards `buffer` holds each env's next observation: after an end, a new episode's first."""

    @abstractmethod
    def _begin(self, slot: int, observation: Any, info: dict[str, Any]) -> None:
        """Take the result of resetting an instance."""

    def restart(self, slot: int, seed: int | None = None) -> None:
        self._begin(slot, *self.pool.instances[slot].reset(seed))
        self._vitals.ticks += 1

    def render(self) -> Any:
        """The first env's frame, or None if it draws none."""
        instance = self.pool.instances[0]
        frame = instance.env.render() if instance.env.render_mode == "rgb_array" else None
        return frame[0] if frame is not None and instance.vectorized else frame

    def _recover(self, slot: int, error: Exception) -> None:
        self.restart(slot, self.pool.replace(slot, error))
        self._vitals.enter(Phase.SIMULATOR)

    def _finish_episode(self, env: int, terminated: bool, info: dict[str, Any]) -> Ending:
        self.scores.finish(env, info)
        if terminated:
            return Ending(env, End.TERMINATED)
        return Ending(env, End.TRUNCATED, self.buffer.copy_of(env))

    def _lose_episode(self, env: int) -> Ending:
        self.scores.lose(env)
        return Ending(env, End.NO_STEP)
