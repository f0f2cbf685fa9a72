"""The user's controller as a policy."""

import inspect
import traceback
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from a3c import references
from a3c.arrays import Array, Arrays
from a3c.data.actions import ActionDecoder, nest, rows_of
from a3c.data.masks import is_masked_out
from a3c.data.spaces import MASK, Spaces
from a3c.errors import UsageError
from a3c.policies.acting import ActingPolicy, Step
from a3c.policies.distributions import Noise


class Teacher(ActingPolicy):
    """Gives the controller each env's observation, and checks its action.

    A class is built anew for each episode of each env, so that it can keep a state such as an integral.
    """

    def __init__(self, reference: str, spaces: Spaces, role: str = "teacher") -> None:
        self._name, self._spaces = f"the {role} {reference}", spaces
        self._source: Any = references.resolve(reference)
        self._is_class = inspect.isclass(self._source)
        self._leaves = ActionDecoder(spaces).leaves
        self._controllers: dict[int, Callable[[Any], Any]] = {}

    def step(self, observations: Arrays, state: Array | None, rng: Noise | None) -> Step:
        count = len(next(iter(observations.values())))
        rows = [
            {name: array[env : env + 1].copy() for name, array in observations.items()}
            for env in range(count)
        ]
        actions = np.array([self._action(env, row) for env, row in enumerate(rows)])
        return Step(actions, actions[:, :0], state)

    def reset(self, envs: Iterable[int]) -> None:
        for env in envs:
            self._controllers.pop(env, None)

    def _action(self, env: int, row: Arrays) -> Array:
        try:
            if env not in self._controllers:
                self._controllers[env] = self._source() if self._is_class else self._source
            own = self._controllers[env](self._as_the_env_gave_it(row))
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            where = f"in line {last.lineno} of {last.filename}"
            raise UsageError(f"{self._name} raised {error!r}, {where}") from error
        action = self._encoded(own)
        if MASK in row and is_masked_out(self._spaces, action[None], row[MASK]).any():
            raise self._illegal(own, "the env's action mask rules it out")
        return action

    def _as_the_env_gave_it(self, row: Arrays) -> Any:
        spaces = self._spaces
        parts = {leaf.path: rows_of(leaf, row[leaf.name])[0] for leaf in spaces.observations}
        if spaces.mask == "observation":
            parts[(spaces.mask_key,)] = row[MASK][0]
        return nest(parts)

    def _encoded(self, own: Any) -> Array:
        parts = []
        for decoder in self._leaves:
            leaf = decoder.leaf
            try:
                numbers = np.asarray(leaf.pick(own), np.float64).reshape(1, leaf.size)
            except (LookupError, TypeError, ValueError):
                raise self._illegal(own, f"the action space has {leaf}") from None
            if decoder.is_illegal(numbers).any():
                raise self._illegal(own, f"it is outside the action space, {leaf}")
            parts.append(decoder.encode(numbers)[0])
        return np.concatenate(parts)

    def _illegal(self, own: Any, reason: str) -> UsageError:
        return UsageError(f"{self._name} gave the illegal action {own!r:.200}: {reason}")
