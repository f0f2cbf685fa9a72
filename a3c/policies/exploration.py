"""How the replay algorithms' actors vary their actions. Continuous actions are from -1 to 1."""

from collections.abc import Sequence

import numpy as np

from a3c.arrays import Array
from a3c.errors import UnsupportedOperation
from a3c.policies.distributions import HALF_LOG_TWO_PI, Distribution, Noise, from_outputs

LARGEST_COSH_INPUT = 80  # beyond 89, float32 overflows


class Exploration(Distribution):
    """Its probabilities are not worked out, since a replay learns from an action however it was chosen."""

    def log_prob(self, actions: Array) -> Array:
        return np.zeros(len(actions), np.float32)

    def entropy(self) -> Array:
        raise UnsupportedOperation("the policy of a replay algorithm has no entropy in closed form")

    def log_prob_gradient(self, actions: Array) -> Array:
        raise UnsupportedOperation("the policy of a replay algorithm has no score")

    def entropy_gradient(self) -> Array:
        return self.entropy()


class Uniform(Exploration):
    """Any action alike, for the warm-up."""

    def __init__(self, count: int, action_size: int) -> None:
        self.action_size, self._shape = action_size, (count, action_size)

    def sample(self, rng: Noise) -> Array:
        return np.asarray(2 * rng.random(size=self._shape) - 1, np.float32)

    def mode(self) -> Array:
        return np.zeros(self._shape, np.float32)


class SquashedGaussian(Exploration):
    """SAC's policy: the tanh of a Gaussian. `outputs` are means, and then unbounded log sigmas."""

    def __init__(self, outputs: Array) -> None:
        self.action_size = size = outputs.shape[1] // 2
        outputs = np.asfortranarray(outputs)  # NumPy is slow along rows as short as these
        self._mean, self._bounded = outputs[:, :size], np.tanh(outputs[:, size:])
        self.log_std = 3 * self._bounded - 1  # from -4 to 2
        self.std = np.exp(self.log_std)

    def mode(self) -> Array:
        return np.asarray(np.tanh(self._mean))

    def sample(self, rng: Noise) -> Array:
        return np.asarray(
            np.tanh(self._mean + self.std * rng.standard_normal(size=self.std.shape)), np.float32
        )

    def from_noise(self, noise: Array) -> tuple[Array, Array]:
        """The actions that this standard normal noise gives, and their log-probabilities."""
        unsquashed = self._mean + self.std * noise
        # The slope of tanh is 1 / cosh^2, which unlike 1 - tanh^2 does not round to 0 near the bounds.
        log_cosh = np.log(np.cosh(np.minimum(np.abs(unsquashed), LARGEST_COSH_INPUT)))
        terms = 2 * log_cosh - 0.5 * noise * noise - self.log_std
        log_probs = terms.sum(axis=1) - self.action_size * HALF_LOG_TWO_PI
        return np.tanh(unsquashed), log_probs

    def gradient_at(self, noise: Array, actions: Array, d_actions: Array, d_log_probs: float) -> Array:
        """From the gradients of what `from_noise` gave to that of the outputs, with the noise held fixed."""
        d_mean = d_actions * (1 - actions * actions) + 2 * d_log_probs * actions
        d_log_std = d_mean * self.std * noise - d_log_probs
        return np.concatenate([d_mean, d_log_std * 3 * (1 - self._bounded * self._bounded)], axis=1)


class NoisyAction(Exploration):
    """A deterministic action with Gaussian noise. Clipped here, so the replay holds what the env got."""

    def __init__(self, action: Array, sigma: float) -> None:
        self.action_size, self._action, self._sigma = action.shape[1], action, sigma

    def mode(self) -> Array:
        return self._action

    def sample(self, rng: Noise) -> Array:
        noise = self._sigma * rng.standard_normal(size=self._action.shape)
        return np.asarray(np.clip(self._action + noise, -1, 1), np.float32)


class EpsilonGreedy(Exploration):
    """Each discrete action is the legal one of the highest value, or with chance epsilon any legal one."""

    def __init__(self, values: Array, choices: Sequence[int], mask: Array | None, epsilon: float) -> None:
        self.action_size, self._epsilon = len(choices), epsilon
        self._values, self._choices, self._mask = values, choices, mask

    def mode(self) -> Array:
        return from_outputs(self._values, self._choices, self._mask).mode()

    def sample(self, rng: Noise) -> Array:
        best = self.mode()
        explores = rng.random(size=best.shape) < self._epsilon
        if not np.any(explores):
            return best
        any_legal = from_outputs(np.zeros_like(self._values), self._choices, self._mask).sample(rng)
        return np.where(explores, any_legal, best)


class HeldActions:
    """The action that each of an actor's envs is repeating, and for how many more steps."""

    def __init__(self) -> None:
        self._actions: Array = np.zeros((0, 0), np.float32)
        self._steps_left: Array = np.zeros(0, np.int64)

    def take(self, fresh: Array, longest: float, rng: Noise) -> Array:
        """An env whose hold is over takes its fresh action. Holds of every order of length are as likely."""
        if self._actions.shape != fresh.shape:
            self._actions, self._steps_left = fresh, np.zeros(len(fresh), np.int64)
        is_over = self._steps_left <= 0
        lengths = ((longest + 1) ** rng.random(size=is_over.shape)).astype(np.int64)
        self._steps_left = np.where(is_over, lengths, self._steps_left) - 1
        self._actions = np.where(is_over[:, None], fresh, self._actions)
        return self._actions


class Holding(Exploration):
    """Repeats each sample of `source` for up to `longest` steps (Dabney et al. 2021).

    Random actions that change at every step cancel out, so a body with inertia stays where it began.
    """

    def __init__(self, source: Distribution, held: HeldActions, longest: float) -> None:
        self.action_size = source.action_size
        self._source, self._held, self._longest = source, held, longest

    def mode(self) -> Array:
        return self._source.mode()

    def sample(self, rng: Noise) -> Array:
        return self._held.take(self._source.sample(rng), self._longest, rng)
