"""Each build of the kernels gives what NumPy gives."""

import itertools
import platform
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import a3c
from a3c import kernels
from a3c.data.spaces import Leaf
from a3c.kernels.networks import CompiledCritic, CompiledTower
from a3c.learning.optim import OPTIMIZERS
from a3c.networks.critic import CriticShape, NumpyCritic
from a3c.networks.numpy_mlp import Tower
from a3c.policies.transforms import Halve

SIZES = st.sampled_from(
    [1, 2, 7, 16, 17, 32, 33, 48, 64, 100]
)  # on and beside the edges of vectors and blocks
EXAMPLES = settings(
    max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def use(monkeypatch):
    def choose(name):
        monkeypatch.setenv("A3C_KERNELS", name)
        kernels.load.cache_clear()
        return kernels.load()

    yield choose
    kernels.load.cache_clear()


@pytest.fixture(params=kernels.usable_builds())
def build(request, use):
    return use(request.param)


def assert_close(found, wanted):
    assert_allclose(found, wanted, rtol=1e-4, atol=2e-5 * max(1, np.abs(wanted).max(initial=0)))


def test_they_are_built_where_they_can_be():
    can_be = platform.system() == "Linux" and platform.machine() == "x86_64" and shutil.which("gcc")
    assert bool(kernels.usable_builds()) == bool(can_be)


@EXAMPLES
@given(st.lists(SIZES, min_size=2, max_size=5), st.just(0) | SIZES, st.sampled_from("CF"), st.booleans())
def test_a_tower(build, widths, samples, order, has_norms):
    rng, parameters, names = np.random.default_rng(0), {}, "abcd"[: len(widths) - 1]
    if has_norms:  # a norm over one or two units has a gradient that is all rounding
        widths = [widths[0], *(max(7, width) for width in widths[1:-1]), widths[-1]]
    for name, (inputs, outputs) in zip(names, itertools.pairwise(widths), strict=True):
        parameters[f"{name}.weight"] = rng.standard_normal((outputs, inputs), np.float32) / inputs**0.5
        parameters[f"{name}.bias"] = rng.standard_normal(outputs, np.float32)
    x, d_y = (np.asarray(rng.standard_normal((samples, widths[i])), np.float32, order) for i in (0, -1))
    results = []
    for kind in (CompiledTower, Tower):
        tower = kind(names, parameters, "norm-relu" if has_norms else "tanh")
        y, way_back = tower.with_way_back(x)
        gradients = {name: np.full_like(array, np.nan) for name, array in parameters.items()}
        way_back(d_y, gradients)
        results.append([y, tower.outputs(x[::2]), *gradients.values()])
    for found, wanted in zip(*results, strict=True):
        assert_close(found, wanted)


@EXAMPLES
@given(SIZES, SIZES, st.lists(SIZES.filter(lambda size: size > 2), min_size=1, max_size=3), SIZES)
def test_critics(build, features, actions, hidden, samples):
    rng, shape = np.random.default_rng(0), CriticShape(2, actions, hidden, 8)
    x, u, d_q = (
        rng.standard_normal(size, np.float32)
        for size in ((samples, features), (samples, actions), (2, samples, 8))
    )
    results = []
    for kind in (CompiledCritic, NumpyCritic):
        critic = kind([Leaf((), "vector", (features,), "float32")], shape, 0)
        critic.add(np.float32(0.1) * np.random.default_rng(1).standard_normal(critic.layout.size, np.float32))
        passed = critic.forward({"x": x}, u)
        results.append([passed.quantiles, passed.to_weights(d_q), passed.to_actions(d_q)])
    for found, wanted in zip(*results, strict=True):
        assert_close(found, wanted)


def test_tanh_is_right_to_a_few_units_of_rounding_and_hides_no_nan(build):
    sizes = np.geomspace(1e-30, 1e30, 100_001)
    x = np.float32([*sizes, *-sizes, 0, np.inf, -np.inf, np.nan])[:, None]
    one, zero, y = np.ones((1, 1), np.float32), np.zeros(1, np.float32), np.empty_like(x)
    build.forward((one, zero, one, zero), 0, x, y, False)
    assert_allclose(y, np.tanh(x.astype(float)), rtol=5e-7)
    build.forward((one, zero, one, zero), 1, x, y, False)
    assert np.isnan(y[-1]) and np.isfinite(y[:1000]).all()


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("chosen", kernels.usable_builds())
def test_an_optimiser(name, chosen, use):
    gradients, results = np.random.default_rng(0).standard_normal((50, 101), np.float32), []
    for each in (chosen, "numpy"):
        use(each)
        optimizer = OPTIMIZERS[name](101)
        results.append([*(optimizer.delta(gradient, 1.0, 10.0) for gradient in gradients), optimizer.state])
    for found, wanted in zip(*results, strict=True):
        assert_close(found, wanted)


@EXAMPLES
@given(st.sampled_from([(64, 64), (4, 84, 84), (2, 3, 65, 71)]), st.integers(0, 3), st.booleans())
def test_halved_frames_are_exactly_the_same(build, shape, samples, has_gaps):
    halve = Halve(Leaf((), "image", shape, "uint8", (0,), (255,)))
    frames = np.random.default_rng(0).integers(0, 256, (samples, 2, *shape), np.uint8)
    frames = frames[:, 0] if has_gaps else frames
    assert_array_equal(halve(frames), halve(frames.astype(np.float32)), strict=True)


def test_arrays_that_do_not_fit_raise(build):
    def zeros(*shape):
        return np.zeros(shape, np.float32)

    layers = zeros(3, 2), zeros(3)
    passed = build.forward(layers, 0, zeros(5, 2), zeros(5, 3), True)
    for call in (
        lambda: build.forward(layers, 0, zeros(5, 3), zeros(5, 3), True),
        lambda: build.forward(layers, 0, zeros(5, 2), zeros(4, 3), True),
        lambda: build.forward(layers, 0, np.zeros((5, 2)), zeros(5, 3), True),
        lambda: build.forward(layers * 2, 0, zeros(5, 2), zeros(5, 3), True),
        lambda: build.backward(layers, 0, passed, zeros(500, 3), layers, None),
        lambda: build.backward(layers, 0, passed, zeros(5, 3), (zeros(2, 2), zeros(2)), None),
        lambda: build.backward(layers, 0, passed, zeros(5, 3), None, zeros(4, 2)),
        lambda: build.adam(zeros(5), zeros(3), zeros(3), 0.1, 0.1, 0.1, 0.1),
        lambda: build.halve(bytes(16), 4, 4, zeros(2, 4)),
        lambda: build.halve(bytes(16), 4, 4, zeros(1, 3)),
        lambda: build.halve(zeros(4), 4, 4, zeros(1, 4)),
        lambda: build.rmsprop(zeros(3), zeros(6)[::2], zeros(3), 0.1, 0.1, 0.1),
    ):
        with pytest.raises((ValueError, TypeError)):
            call()


@pytest.mark.parametrize(("env", "algo"), [("CartPole-v1", "ppo"), ("Pendulum-v1", "sac")])
def test_a_run_goes_on_without_them(env, algo, use):
    first = a3c.train(env, algo=algo, preset="none", steps=600, serial=True, run_dir="run")
    observation = np.full(4 if algo == "ppo" else 3, 0.1, np.float32)
    action = a3c.load(first).act(observation)
    assert use(" NumPy") is None and a3c.load(first).act(observation) == pytest.approx(action, abs=1e-4)
    assert a3c.resume("run", steps=1200).metrics["updates"] > first.metrics["updates"]


def test_an_unknown_build_is_named(use):
    with pytest.raises(a3c.UsageError, match=r"A3C_KERNELS.*numpy"):
        use("numpi")
