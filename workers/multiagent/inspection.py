"""`Inspection` for an env with several agents."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from a3c.data.masks import NOTHING_LEGAL, leaves_nothing_legal
from a3c.data.spaces import MASK
from a3c.multiagent.joint import STATUS, Status, key_of, span_of
from a3c.workers.envs.inspection import OUTSIDE, Inspection, is_within
from a3c.workers.envs.instance import EnvInstance
from a3c.workers.multiagent.joint_env import JointEnv
from a3c.workers.vitals import Vitals

ZERO_SUM = "what one agent wins, the others lose; for such a game, add --self-play"
UNPAID = "no agent was paid; a turn-based env must add to _cumulative_rewards, which last() reads"


def inspection_of(instance: EnvInstance, seed: int, vitals: Vitals) -> Inspection:
    kind = JointInspection if isinstance(instance.env, JointEnv) else Inspection
    return kind(instance, seed, vitals)


class JointInspection(Inspection):
    """Looks at what each agent is shown at its turn."""

    _decided = _zero_sum = 0  # episodes

    def _observe(self, observation: Any, info: dict[str, Any], *, is_acted_on: bool = True) -> None:
        spaces, status = self.findings.spaces, observation[STATUS]
        self._buffer.write(0, observation, info)
        for group in spaces.groups:
            for row in status[span_of(spaces, group), Status.TURN].nonzero()[0]:
                own = {
                    name: observation[key_of(group.name, name)][row] for name in group.spaces.array_types()
                }
                case = {group.agents[row]: own}
                if MASK in own:
                    self._expect(not leaves_nothing_legal(group.spaces, own[MASK]), NOTHING_LEGAL, case)
                whole = self._env.pettingzoo.observation_space(self._env.ids[span_of(spaces, group)][row])
                for leaf in group.spaces.observations:
                    if isinstance(space := leaf.pick(whole), Box):
                        self._expect(is_within(space, own[leaf.name]), OUTSIDE, case)
        self._expect(not self._buffer.unusable(), OUTSIDE, observation)
        if not is_acted_on:
            self._note_returns(status[:, Status.RETURN])

    def _note_returns(self, returns: Any) -> None:
        self._decided += bool(returns.any())
        self._zero_sum += bool(returns.any() and abs(returns.sum()) < 1e-9 * np.abs(returns).sum())
        notes = [note for note in self.findings.notes if note not in (ZERO_SUM, UNPAID)]
        if self._zero_sum == self._decided > 0:
            notes.append(ZERO_SUM)
        if not self._decided and self.findings.spaces.turn_based:
            notes.append(UNPAID)
        self.findings.notes = notes
