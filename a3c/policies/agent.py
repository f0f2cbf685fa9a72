"""A trained policy, one observation at a time."""

import warnings
from typing import Any

import numpy as np

from a3c.arrays import Array
from a3c.data.actions import ActionDecoder
from a3c.data.masks import NOTHING_LEGAL, leaves_nothing_legal
from a3c.data.observations import ObservationBuffer
from a3c.data.spaces import MASK
from a3c.errors import UsageError
from a3c.policies.network_policy import NetworkPolicy


class Agent:
    """Takes observations and gives actions in the env's own form. It keeps a recurrent policy's memory."""

    def __init__(self, policy: NetworkPolicy, seed: int | None = None) -> None:
        self.policy = policy
        self._buffer = ObservationBuffer(policy.spaces, 1)
        self._decoder = ActionDecoder(policy.spaces)
        self._rng = np.random.default_rng(seed)
        self._state: Array | None = None
        self._warned_of: set[str] = set()

    def reset(self) -> None:
        """Forget the episode so far. A recurrent policy needs this at each `env.reset()`."""
        self._state = None

    def act(self, observation: Any, *, mask: Any = None, greedy: bool = True) -> Any:
        """The action to pass to `env.step`, for an observation as the env gave it."""
        self._buffer.write(0, observation, {})
        if self._buffer.unusable():
            raise UsageError("the observation is not finite, or is outside its discrete space")
        arrays = self._buffer.arrays
        if mask is not None:
            arrays = arrays | {MASK: self._buffer.masks.read(mask)[None]}
        elif self.policy.spaces.mask == "info":
            self._warn_once(
                "this policy was trained with an action mask, and without mask= it may act illegally"
            )
        if MASK in arrays and leaves_nothing_legal(self.policy.spaces, arrays[MASK]):
            self._warn_once(NOTHING_LEGAL)
        actions, _, self._state = self.policy.step(arrays, self._state, None if greedy else self._rng)
        return self._decoder.each(actions)[0]

    def _warn_once(self, message: str) -> None:
        if message not in self._warned_of:
            self._warned_of.add(message)
            warnings.warn(message, stacklevel=3)
