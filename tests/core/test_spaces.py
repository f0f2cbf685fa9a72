import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose

from a3c import Agent, NetworkPolicy
from a3c.data.actions import ActionDecoder
from a3c.data.gym_spaces import read_spaces
from a3c.policies.normalize import merge, moments_of
from support.parts import shaken
from support.tasks import AWKWARD, Everything, box


@pytest.mark.parametrize(
    "space", [*(space for space, _ in AWKWARD.values()), Everything.action_space], ids=str
)
def test_every_action_is_in_its_space(space):
    policy = shaken(NetworkPolicy.for_spaces(box(1), space), scale=1)
    actions = policy.get_action_distribution(np.linspace(-9, 9, 50)[:, None]).sample(np.random.default_rng(0))
    assert all(map(space.contains, ActionDecoder(policy.spaces).each(actions)))


def test_the_order_of_dict_keys_makes_no_difference():
    parts, actions = [("b", box(1)), ("a", box(2))], []
    observation = {"a": np.float32([0.1, 0.2]), "b": np.float32([0.3])}
    for order in (1, -1):
        policy = shaken(NetworkPolicy.for_spaces(spaces.Dict(parts[::order]), box(3)))
        actions.append(Agent(policy).act(dict(list(observation.items())[::order])))
    assert (actions[0] == actions[1]).all()


@pytest.mark.parametrize(
    ("shape", "arrange"),
    [
        ((3, 20, 24), lambda x: x),
        ((3, 20, 24), lambda x: x.transpose(1, 2, 0)),
        ((1, 20, 24), lambda x: x[0]),
        ((12, 8, 8), lambda x: x),
        ((12, 8, 8), lambda x: x.transpose(1, 2, 0)),
        ((6, 20, 24), lambda x: x.reshape(2, 3, 20, 24).transpose(0, 2, 3, 1)),
    ],
    ids=["channels-first", "channels-last", "grey", "planes-first", "planes-last", "stacked-colour"],
)
def test_images_reach_the_body_channels_first_in_0_to_1(shape, arrange):
    image, seen = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), []
    policy = NetworkPolicy.for_spaces(
        box(*arrange(image).shape, low=0, high=255, dtype=np.uint8), spaces.Discrete(2)
    )
    policy.network.module.body.register_forward_pre_hook(
        lambda _, inputs: seen.append(inputs[0]["observation"])
    )
    Agent(policy).act(arrange(image))
    assert policy.spaces.allocate(1)["observation"].dtype == np.uint8
    assert torch.allclose(seen[0][0], torch.tensor(image) / 255)


def test_a_difference_is_named():
    two, three = (read_spaces(box(1), spaces.Discrete(n)) for n in (2, 3))
    assert two.difference(two) is None
    assert (
        "actions: (discrete int64[] from 0 to 1) where the run has (discrete int64[] from 0 to 2)"
        in two.difference(three)
    )


def test_merged_moments_are_those_of_all_the_samples():
    samples = 1e6 + np.random.default_rng(0).standard_normal((100, 2))
    merged = merge(merge(np.zeros((3, 2)), moments_of(samples[:30])), moments_of(samples[30:]))
    assert_allclose(merged, [[100, 100], samples.mean(axis=0), samples.var(axis=0)])


def test_large_float16_values_are_not_taken_for_infinity():
    policy = NetworkPolicy.for_spaces(box(4, low=0, high=300, dtype=np.float16), spaces.Discrete(2))
    assert Agent(policy).act(np.full(4, 200, np.float16)) in (0, 1)
