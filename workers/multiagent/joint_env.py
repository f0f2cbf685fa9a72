"""A PettingZoo env as one Gymnasium env, whose reward adds up to the mean of the agents' returns."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import gymnasium as gym

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.actions import ActionDecoder
from a3c.data.spaces import Spaces
from a3c.errors import UsageError
from a3c.journal.step import End
from a3c.multiagent.grouping import agents_of
from a3c.multiagent.joint import CHOICE, Status
from a3c.workers.envs.results import StepResult
from a3c.workers.multiagent.observation import JointObservation
from a3c.workers.multiagent.reading import read_joint_spaces


class JointEnv(gym.Env[Any, Array], ABC):
    """Leaves to a subclass the calls of one of PettingZoo's two APIs."""

    turn_based: bool
    spaces: Spaces  # this and `notes` are known after the first reset
    notes: list[str]

    def __init__(self, env: Any, config: Config) -> None:
        self.pettingzoo, self._config = env, config
        self.metadata, self.render_mode = getattr(env, "metadata", {}), getattr(env, "render_mode", None)
        self.version = getattr(env, "version", getattr(getattr(env, "unwrapped", env), "version", ""))
        self.observation_space = gym.spaces.Dict()  # Gymnasium demands one; `spaces` has the true ones
        self.ids: list[Any] = []  # the env's own, in the order of the joint arrays
        self._last_infos: dict[Any, Mapping[str, Any]] = {}
        self._steps, self._mean_return = 0, 0.0

    @abstractmethod
    def _reset(self, seed: int | None) -> None:
        """Resets the env, calls `_begin_episode`, and gives the first turns."""

    @abstractmethod
    def _step(self, actions: dict[Any, Any]) -> None:
        """Steps the env, and notes each reward, end and turn that follows."""

    def _cut(self, agent: int) -> None:
        """For `--max-episode-steps`: brings an agent that is waiting up to date."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Arrays, dict[str, Any]]:
        self._reset(seed)
        if not self._joint.having(Status.TURN):
            raise UsageError("after reset(), the env has no agent that could act")
        return self._joint.arrays, {}

    def step(self, action: Array) -> StepResult:
        joint = self._joint
        movers = joint.having(Status.TURN)
        actions = {self.ids[agent]: self._decode(agent, action) for agent in movers}
        joint.note_moves(movers, action)
        self._step(actions)
        self._steps += 1
        if not joint.having(Status.TURN):
            for agent in joint.having(Status.WAITING):  # the env has dropped it without a word
                joint.end(agent, End.TERMINATED)
        elif self._steps == self._config.max_episode_steps:
            for agent in joint.having(Status.WAITING):
                self._cut(agent)
            for agent in joint.having(Status.WAITING) + joint.having(Status.TURN):
                joint.end(agent, End(joint.status[agent, Status.END] or End.TRUNCATED))
        before, self._mean_return = self._mean_return, joint.mean_return
        is_over = not joint.having(Status.TURN)
        return joint.arrays, self._mean_return - before, False, is_over, self._info() if is_over else {}

    def render(self) -> Any:
        return self.pettingzoo.render()

    def close(self) -> None:
        if hasattr(self.pettingzoo, "close"):
            self.pettingzoo.close()

    def _begin_episode(self, infos: Collection[Mapping[str, Any] | None]) -> None:
        if not self.ids:
            self._set_up({key for info in infos for key in info or ()})
        self._joint.begin_episode()
        self._last_infos, self._steps, self._mean_return = {}, 0, 0.0

    def _set_up(self, info_keys: set[str]) -> None:
        env = self.pettingzoo
        self.spaces, self.notes = read_joint_spaces(env, self._config, info_keys, turn_based=self.turn_based)
        by_name = {str(own): own for own in env.possible_agents}
        self.ids = [by_name[name] for name in agents_of(self.spaces)]
        self._indices = {own: agent for agent, own in enumerate(self.ids)}
        self._decoders = [
            decoder
            for group in self.spaces.groups
            for decoder in [ActionDecoder(group.spaces)] * len(group.agents)
        ]
        self._joint = JointObservation(self.spaces, self._config)

    def _index_of(self, own: Any) -> int:
        if own not in self._indices:
            raise UsageError(f"the agent {own!r} has joined, but is not among the env's possible_agents")
        return self._indices[own]

    def _decode(self, agent: int, action: Array) -> Any:
        decoder = self._decoders[agent]
        if decoder.plain_discrete:
            return int(action[agent, CHOICE])
        return decoder.each(action[agent : agent + 1, CHOICE:])[0]

    def _info(self) -> dict[str, Any]:
        return {f"{own}/{key}": x for own, info in self._last_infos.items() for key, x in info.items()}
