import contextlib
import dataclasses
import functools
import zlib

import msgspec
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c.data.gym_spaces import read_spaces
from a3c.data.observations import ObservationBuffer
from a3c.data.rollout import Episode, Rollout
from a3c.errors import ProtocolError
from a3c.learner.rules.impala import Impala
from a3c.transport import protocol
from support.parts import collect
from support.tasks import box

generated = settings(derandomize=True, deadline=None, max_examples=600)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.floats(),
    st.text(max_size=5),
    st.binary(max_size=5),
)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@functools.cache
def samples():
    _, policy, rollout = collect("support.tasks:Everything", rollout=6)
    health = protocol.Health(1, 2, 3, 4, 5, (1.0, 2.0, 3.0, 4.0), "boom")
    return policy.spaces, [
        protocol.Delivery(1, 2, 3, 4, rollout, [Episode(1.5, 7, {"x": 1.0})], 1),
        protocol.Join("host", 1, 2, policy.spaces, "network", "digest"),
        protocol.Heartbeat(1, 2, 3.0, [health]),
        protocol.Weights(1, 2, np.ones(3, np.float32), np.ones((3, 2))),
    ]


def decodes_or_refuses(frames):
    """Any other exception fails the test."""
    try:
        message = protocol.decode(frames)
        if isinstance(message, protocol.Delivery):
            message.rollout.check(samples()[0], 6, 0)
        if isinstance(message, protocol.Join):
            message.spaces.difference(samples()[0])
    except ProtocolError:
        return
    assert isinstance(message, protocol.Message)


@pytest.mark.parametrize("compress", [False, True])
def test_messages_survive_the_wire(compress):
    for message in samples()[1]:
        assert protocol.encode(
            protocol.decode(protocol.encode(message, compress=compress))
        ) == protocol.encode(message)


def test_strided_and_fortran_arrays_arrive_as_they_were():
    array = np.arange(24.0).reshape(4, 6)
    found = protocol.decode(
        protocol.encode(protocol.Weights(1, 1, array[::2, ::3], np.asfortranarray(array)))
    )
    assert (found.parameters == array[::2, ::3]).all() and (found.statistics == array).all()


@generated
@given(st.lists(st.binary(max_size=60), max_size=3))
def test_any_bytes_give_a_message_or_one_error(frames):
    decodes_or_refuses(frames)


@generated
@given(st.data())
def test_damaged_messages_give_a_message_or_one_error(data):
    frames = list(map(bytearray, protocol.encode(data.draw(st.sampled_from(samples()[1])), compress=True)))
    frame = data.draw(st.sampled_from(frames))
    at = data.draw(st.integers(0, len(frame)))
    frame[at : at + data.draw(st.integers(0, 3))] = data.draw(st.binary(max_size=3))
    decodes_or_refuses(list(map(bytes, frames)))


@generated
@given(st.data())
def test_any_value_in_any_field_gives_a_message_or_one_error(data):
    header, payload = protocol.encode(data.draw(st.sampled_from(samples()[1])))
    node = tree = msgspec.msgpack.decode(header)
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key]) or data.draw(st.integers(0, 5)) == 5:
            break
        node = node[key]
    node[key] = data.draw(anything)
    decodes_or_refuses([msgspec.msgpack.encode(tree), payload])


@pytest.mark.parametrize(
    ("shape", "dtype", "cause"),
    [([2**40], "|u1", "longer"), ([10], "|u1", "reshape"), ([1], "|O", "unknown type")],
)
def test_a_bomb_or_an_object_array_is_refused(shape, dtype, cause):
    bomb = zlib.compress(bytes(10**7))
    body = {"type": "Progress", "lease": 1, "worker": 0, "moments": [dtype, shape, len(bomb), True]}
    with pytest.raises(ProtocolError, match=cause):
        protocol.decode([msgspec.msgpack.encode([protocol.VERSION, body]), bomb])


def test_another_version_is_named():
    with pytest.raises(protocol.VersionMismatch, match="version 99"):
        protocol.decode([msgspec.msgpack.encode([99, {"anything": "new"}]), b""])


@pytest.mark.parametrize(
    ("field", "spoil", "cause"),
    [
        ("rewards", lambda x: x * np.nan, "not finite"),
        ("log_probs", lambda x: x[1:], "log_probs is"),
        ("columns", lambda x: {"env": x["env"][1:]}, "the label 'env'"),
        ("columns", lambda x: dict.fromkeys("abcdefghi", x["env"]), "more than 8 labels"),
        ("valid", lambda x: x.astype(np.int8), "valid is"),
        ("actions", lambda x: x + 3, "outside its space"),
        ("truncated", lambda x: x & False, r"\[0, "),
        ("observations", lambda x: x | {"dials": x["dials"] + 3}, "dials is outside"),
        ("observations", lambda x: x | {"extra": x["dials"]}, "keys"),
    ],
)
def test_a_rollout_is_checked_against_the_run(field, spoil, cause):
    spaces, [delivery, *_] = samples()
    delivery.rollout.check(spaces, 6, 0)
    with pytest.raises(ProtocolError, match=cause):
        dataclasses.replace(delivery.rollout, **{field: spoil(getattr(delivery.rollout, field))}).check(
            spaces, 6, 0
        )


def test_split_undoes_join():
    rollout = samples()[1][0].rollout
    assert rollout.truncated.any()
    again = Rollout.join(rollout.split(3))
    assert protocol.encode(protocol.Delivery(0, 0, 0, 0, again, [], 0)) == protocol.encode(
        protocol.Delivery(0, 0, 0, 0, rollout, [], 0)
    )


def test_a_rollout_may_be_shorter_than_the_runs_but_not_longer():
    spaces, [delivery, *_] = samples()
    delivery.rollout.check(spaces, 7, 0)
    with pytest.raises(ProtocolError, match="up to 5 steps"):
        delivery.rollout.check(spaces, 5, 0)


@pytest.mark.parametrize("recurrent", ["none", "lstm"])
def test_a_short_rollout_teaches_the_same_beside_a_long_one(recurrent):
    config, policy, short = collect("support.tasks:Everything", rollout=3, recurrent=recurrent)
    long = collect("support.tasks:Everything", rollout=8, recurrent=recurrent)[2]
    short = dataclasses.replace(short, columns={"env": short.columns["env"]})
    joined = Rollout.join([short, dataclasses.replace(long, columns={"task": np.array([5, 6])})])
    joined.check(policy.spaces, 8, policy.network.state_size)
    np.testing.assert_equal(joined.columns, {"env": [0, 1, -1, -1], "task": [-1, -1, 5, 6]})
    rule = Impala(config, policy, None)
    apart = sum(rule.gradient(part)[0] * part.steps for part in (short, long))
    np.testing.assert_allclose(rule.gradient(joined)[0] * joined.steps, apart, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize(
    ("dtype", "value", "usable"),
    [("float32", 1e18, True), ("float32", 1e30, False), ("float64", 1e30, True), ("float64", 1e100, False),
     ("float16", 6e4, True), ("float16", np.inf, False), ("float64", np.nan, False)],
)  # fmt: skip
def test_actor_and_learner_agree_on_which_observations_are_usable(dtype, value, usable):
    spaces = read_spaces(box(4, dtype=dtype), Discrete(2))
    buffer = ObservationBuffer(spaces, 2)
    buffer.write(1, np.array([0, value, 0, 0]), {})
    assert buffer.unusable() == ([] if usable else [1])
    rollout = dataclasses.replace(
        collect("CartPole-v1", rollout=3)[2],
        observations={"observation": np.stack([buffer.arrays["observation"]] * 4)},
        final_observations=spaces.allocate(0),
    )
    with contextlib.nullcontext() if usable else pytest.raises(ProtocolError, match="not finite"):
        rollout.check(spaces, 3, 0)


def test_pong_crosses_the_network_in_under_two_kilobytes_a_step():
    _, _, rollout = collect("ALE/Pong-v5", atari=True, rollout=60)
    assert rollout.observations["observation"].shape == (61, 2, 4, 84, 84)
    assert (
        sum(map(len, protocol.encode(protocol.Delivery(0, 0, 0, 0, rollout, [], 0), compress=True)))
        < 2000 * 120
    )


@pytest.mark.parametrize("change", [{"dtype": ","}, {"low": [0.0]}, {"shape": [2**40]}, {"kind": "image"}])
def test_odd_spaces_give_a_message_or_one_error(change):
    tree = msgspec.msgpack.decode(protocol.encode(samples()[1][1])[0])
    tree[1]["spaces"]["observations"][0] |= change
    decodes_or_refuses([msgspec.msgpack.encode(tree), b""])
