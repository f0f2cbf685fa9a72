import pytest

from a3c.algorithms import BUILT_IN
from a3c.config import layers, parsers, presets
from a3c.config.settings import Config
from a3c.errors import UsageError


@pytest.mark.parametrize(
    "typed", ["1e6", "1_000_000", "1M", "1m", " 1000k", "1,000,000", "1E+6", "0.001G", 1e6, 10**6]
)
def test_counts_as_people_type_them(typed):
    assert parsers.count(typed) == 10**6


@pytest.mark.parametrize(
    "typed", ["1.5", "1.000", "1,000", "many", "", "nan", float("inf"), True, "1e999999"]
)
def test_unclear_counts_are_refused(typed):
    with pytest.raises(ValueError, match=r"ambiguous|whole number"):
        parsers.count(typed)


def test_other_values_as_people_type_them():
    config = Config(
        algo="IMPALA", time_limit="1.5h", hidden=["32,16"], network="CNN_small", listen=5555, anneal="no"
    )
    assert (config.algo, config.time_limit, config.hidden) == ("impala", 5400, (32, 16))
    assert (config.network, config.listen, config.anneal) == ("cnn-small", "*:5555", False)


def test_env_arguments_keep_their_types_through_a_file():
    typed = ["a=1", "b=true", "c=x y", "d=None", "e=(1, 2.5)", "f=007", "g='1'", "h=k=v", "i=inf", "j=$(ls)"]
    config = Config(env_args=typed)
    assert list(config.env_args.values()) == [
        1,
        True,
        "x y",
        None,
        (1, 2.5),
        "007",
        "1",
        "k=v",
        float("inf"),
        "$(ls)",
    ]
    assert Config.from_dict(config.to_dict()) == config


def test_later_layers_win_and_env_arguments_merge():
    file = {"env": "CartPole-v1", "lr": 0.5, "gamma": 0.5, "env-args": {"a": 1, "b": 1}}
    config = layers.resolve(file, {"lr": "0.25", "algo": "a3c", "env_args": ["b=2"]})
    assert (config.preset, config.optimizer, config.gamma, config.lr) == ("cartpole", "rmsprop", 0.5, 0.25)
    assert config.env_args == {"a": 1, "b": 2}
    assert config.envs_per_worker > layers.resolve(file, {"preset": "none"}).envs_per_worker == 1


def test_a_time_limit_alone_lifts_the_step_budget():
    assert layers.resolve({"env": "CartPole-v1", "time_limit": 5}).steps is None
    assert layers.resolve({"env": "Mine-v0"}).steps == 10**6


@pytest.mark.parametrize(
    ("given", "scale"),
    [
        ({}, 4),
        ({"normalize_rewards": True}, 4),
        ({"normalize-rewards": "false"}, 1),
        ({"normalize_rewards": False, "reward-scale": 0.1}, 0.1),
    ],
)
def test_a_default_reward_scale_applies_to_normalised_rewards_alone(given, scale):
    assert layers.resolve({"env": "Mine-v0", "algo": "a3c"} | given).reward_scale == scale


@pytest.mark.parametrize("preset", presets.names())
def test_every_preset_suits_every_algorithm(preset):
    for algo in BUILT_IN:
        assert layers.resolve({"env": "Mine-v0", "preset": preset, "algo": algo}).preset == preset


@pytest.mark.parametrize(
    ("given", "cores", "envs"),
    [
        ({}, 1, 16),
        ({}, 2, 16),
        ({}, 16, 2),
        ({}, 128, 1),
        ({"workers": "3"}, 16, 10),
        ({"workers": 0, "listen": "*:0"}, 16, 16),
        ({"serial": True}, 16, 16),
        ({"envs_per_worker": 20}, 16, 20),
        ({"algo": "impala"}, 16, 48),
    ],
)
def test_ppos_workers_share_the_presets_envs(given, cores, envs):
    assert layers.resolve({"env": "CartPole-v1"}, given, cores=cores).envs_per_worker == envs


def test_all_problems_are_reported_together():
    with pytest.raises(UsageError, match=r"(?s)workers: must be at least 0.*gamma: must be at most 1"):
        Config(gamma=2, workers=-1)


def test_the_rate_falls_linearly_and_never_below_zero():
    config = Config(lr=1.0, steps=100, time_limit=10)
    assert [config.learning_rate(*at) for at in ((0, 0), (25, 0), (25, 5), (200, 0))] == [1, 0.75, 0.5, 0]
