"""Frame sizes, pixel standardisation, and filming Atari."""

from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from a3c import presets
from a3c.envs import Offers, make_env
from support.parts import collect


def pong(render_mode=None, **settings):
    config = presets.resolve({"env": "ALE/Pong-v5"} | settings)
    return closing(make_env(config, None, Offers(1, None, render_mode)))


@pytest.mark.parametrize(
    ("settings", "side"),
    [
        ({}, 42),
        ({"network": "cnn"}, 84),
        ({"model": "support.models:plain"}, 84),
        ({"preset": "atari-paper"}, 84),
        ({"env_args": {"img_height": 64, "img_width": 64}}, 64),
    ],
)
def test_only_the_fast_network_gets_small_frames(settings, side):
    with pong(**settings) as env:
        assert env.single_observation_space.shape == (4, side, side)


def test_standardising_removes_the_background_and_keeps_what_moves():
    _, policy, rollout = collect("ALE/Pong-v5", atari=True, network="cnn-fast", rollout=100)
    frames = {"observation": rollout.observations["observation"][:-1].reshape(-1, 4, 42, 42)}
    assert_allclose(policy.normalizer.inputs(frames)["observation"], frames["observation"] / 255, rtol=1e-6)
    policy.normalizer.load(policy.normalizer.measure(rollout))
    inputs = policy.normalizer.inputs(frames)["observation"]
    assert_allclose(inputs.mean(axis=0), 0, atol=0.05)
    assert np.median(np.abs(inputs)) < 0.1 and inputs.max() > 3


def test_the_film_is_of_the_game_that_is_played_even_with_sticky_actions():
    full_size = {"env_args": {"img_height": 210, "img_width": 160, "grayscale": False}}
    with pong("rgb_array") as filmed, pong() as plain, pong(**full_size) as screen:
        for seed in (3, 4):
            for env in (filmed, plain, screen):
                env.reset(seed=seed)
            for actions in np.random.default_rng(seed).integers(6, size=(150, 1)):
                played, shown = filmed.step(actions), screen.step(actions)
                assert_equal(played[:2], plain.step(actions)[:2])
                assert_equal((filmed.render()[0], played[1]), (shown[0][0, -1], shown[1]))
