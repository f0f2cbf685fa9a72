"""Halved and standardised pixels, and filming Atari."""

from contextlib import closing

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from numpy.testing import assert_allclose, assert_equal
from torch.nn.functional import avg_pool2d

from a3c.config import layers
from a3c.data.gym_spaces import read_spaces
from a3c.policies.interface import take
from a3c.policies.network_policy import NetworkPolicy
from a3c.workers.envs.factory import OptionalArguments, find_source, make_env
from support.parts import collect
from support.tasks import box


def pong(render_mode=None, **settings):
    config = layers.resolve({"env": "ALE/Pong-v5"} | settings)
    return closing(make_env(find_source(config, None), config, OptionalArguments(1, None, render_mode)))


@pytest.mark.parametrize(
    ("shape", "seen"),
    [
        ((4, 84, 84), (4, 42, 42)),
        ((65, 70, 3), (3, 32, 35)),
        ((64, 64), (1, 32, 32)),
        ((2, 64, 80, 3), (6, 32, 40)),
        ((4, 42, 84), (4, 42, 84)),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_fast_network_sees_block_means_of_large_images(shape, seen, dtype):
    space = box(*shape, low=0, high=255, dtype=dtype if len(shape) > 2 else np.uint8)
    frames, inputs = np.array([space.sample(), space.high]), {}
    for network in ("cnn-fast", "cnn-small"):
        policy = NetworkPolicy.for_spaces(space, Discrete(2), network=network)
        policy.network.module.body.register_forward_pre_hook(
            lambda _, x, key=network: inputs.update({key: x[0]})
        )
        policy.get_action_distribution(frames)
    small, full = (inputs[network]["observation"] for network in ("cnn-fast", "cnn-small"))
    assert small.shape[1:] == seen
    assert_allclose(small, full if full.shape == small.shape else avg_pool2d(full, 2), atol=1e-6)


def test_a_model_of_ones_own_gets_full_frames_from_0_to_1_under_the_preset():
    config = layers.resolve({"env": "ALE/Pong-v5", "model": "support.models:Brightness"})
    spaces = read_spaces(box(4, 84, 84, low=0, high=255, dtype=np.uint8), Discrete(2))
    frames = {"observation": np.full((1, 4, 84, 84), 255, np.uint8)}
    assert_equal(NetworkPolicy(config, spaces).normalizer.inputs(frames), frames)


def test_standardising_removes_the_background_and_keeps_what_moves():
    _, policy, rollout = collect("ALE/Pong-v5", atari=True, network="cnn-fast", rollout=100)
    frames = {"observation": rollout.observations["observation"][:-1].reshape(-1, 4, 84, 84)}
    unseen = policy.normalizer.inputs(frames)["observation"]
    assert unseen.mean() == pytest.approx(frames["observation"].mean() / 255, rel=1e-4)
    policy.normalizer.load(policy.normalizer.measure(rollout))
    inputs = policy.normalizer.inputs(frames)["observation"]
    assert_allclose(inputs.mean(axis=0), 0, atol=0.05)
    assert np.median(np.abs(inputs)) < 0.1 and inputs.max() > 3


def test_each_pixel_is_measured_and_prepared_frames_give_the_same_inputs():
    _, policy, rollout = collect("ALE/Pong-v5", atari=True, network="cnn-fast", rollout=40)
    normalizer, frames = policy.normalizer, rollout.observations["observation"][:-1].reshape(-1, 4, 84, 84)
    normalizer.load(normalizer.measure(rollout))
    sums = frames.reshape(-1, 4, 42, 2, 42, 2).sum(axis=(3, 5)).reshape(len(frames), -1)
    assert_allclose(normalizer.statistics[1:, :-1], [sums.mean(axis=0), sums.var(axis=0)], atol=1e-9)
    prepared, rows = normalizer.with_prepared_images({"observation": frames}), [30, 7, 31]
    assert_equal(normalizer.inputs(take(prepared, rows)), normalizer.inputs({"observation": frames[rows]}))


def test_the_film_is_of_the_game_that_is_played_even_with_sticky_actions():
    full_size = {"env_args": {"img_height": 210, "img_width": 160, "grayscale": False}}
    with pong("rgb_array") as filmed, pong() as plain, pong(**full_size) as screen:
        assert filmed.metadata["render_fps"] == 15
        for seed in (3, 4):
            for env in (filmed, plain, screen):
                env.reset(seed=seed)
            for actions in np.random.default_rng(seed).integers(6, size=(150, 1)):
                played, shown = filmed.step(actions), screen.step(actions)
                assert_equal(played[:2], plain.step(actions)[:2])
                assert_equal((filmed.render()[0], played[1]), (shown[0][0, -1], shown[1]))
