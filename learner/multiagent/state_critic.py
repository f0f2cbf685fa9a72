"""A critic that sees the env's state beside its agent's observation, as in MAPPO (Yu et al. 2022)."""

import dataclasses
import math

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.multiagent.combined import CombinedNetworks
from a3c.multiagent.joint import STATE, key_of
from a3c.networks import build_network
from a3c.networks.base import Forward, KroneckerFactors, Memory, Network, OutputLayout
from a3c.policies.network_policy import NetworkPolicy
from a3c.policies.normalize import Normalizer

CRITIC = "~critic/"  # sorts after any name that an actor's parameter has


class ActorAndCritic(CombinedNetworks, Network):
    """The actor's network gives the outputs from its own inputs, and another gives the value from all."""

    def __init__(self, actor: Network, own_inputs: list[str], critic: Network) -> None:
        super().__init__({"": actor, CRITIC: critic}, actor.state_size)
        self.actor, self.critic, self._own_inputs = actor, critic, own_inputs

    def act(self, inputs: Arrays, state: Array | None) -> tuple[Array, Array | None]:
        return self.actor.act(self._own(inputs), state)

    def forward(self, inputs: Arrays, memory: Memory | None = None, *, gradient: bool = True) -> Forward:
        acted = self.actor.forward(self._own(inputs), memory, gradient=gradient)
        valued = self.critic.forward(self._with_small_state(inputs), gradient=gradient)

        def backward(d_outputs: Array | None, d_values: Array | None) -> Array:
            flat = np.zeros(self.layout.size, np.float32)
            if d_outputs is not None:
                flat[self.slices[""]] = acted.backward(d_outputs, None)
            if d_values is not None:
                flat[self.slices[CRITIC]] = valued.backward(d_values[:, None], None)
            return flat

        return Forward(acted.outputs, valued.outputs[:, 0], acted.states, backward)

    def factors(self, inputs: Arrays, output_gradients: Array) -> dict[str, KroneckerFactors]:
        return self.actor.factors(self._own(inputs), output_gradients)

    def _own(self, inputs: Arrays) -> Arrays:
        return {name: inputs[name] for name in self._own_inputs}

    def _with_small_state(self, inputs: Arrays) -> Arrays:
        """The whole state weighs as one input. At full size, it lets the critic learn the noise by heart."""
        state = {name: array for name, array in inputs.items() if name not in self._own_inputs}
        scale = np.float32(1 / math.sqrt(sum(array.shape[1] for array in state.values())))
        return inputs | {name: scale * array for name, array in state.items()}


class PolicyWithStateCritic(NetworkPolicy):
    """What a rule trains in place of the acting policy, whose network it shares. Actors never get the rest.

    Its statistics are the acting policy's, with the state's columns before the last.
    """

    network: ActorAndCritic

    def __init__(self, config: Config, acting: NetworkPolicy) -> None:
        own = acting.spaces.observations
        state = [dataclasses.replace(leaf, path=(key_of(STATE, leaf.name),)) for leaf in acting.spaces.state]
        self.spaces = dataclasses.replace(acting.spaces, observations=(*own, *state))
        self.normalizer, self.head = Normalizer(config, self.spaces), acting.head
        plain = dataclasses.replace(config, model=None, recurrent="none")
        value = OutputLayout(1, 0, has_value=False)
        critic = build_network(plain, self.normalizer.input_leaves, value, config.device)
        self.network = ActorAndCritic(acting.network, [leaf.name for leaf in own], critic)
