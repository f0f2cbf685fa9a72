"""docs/protocol.md is enough to speak to a learner. These messages are made with `msgpack` alone."""

import base64
import contextlib
import re
import typing
import zlib
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq
from zmq.utils import z85

from a3c.transport import protocol
from support.commands import address, metrics, status, wait_until

PAGE = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
VERSION = int(re.search(r"This is version (\d+)", PAGE)[1])
FIELDS = {
    name: dict(re.findall(r"`(\w+): (\S+?)`", fields))
    for name, fields in re.findall(r"^\| `([A-Z]\w+)` \|([^|]*)\|", PAGE, re.M)
}
PLAIN = {"int": int, "float": float, "str": str, "bool": bool, "any": object}


def pack(value, kind, chunks):
    if kind == "array":
        deflated = value.dtype == np.uint8
        chunks.append(zlib.compress(value.tobytes()) if deflated else value.tobytes())
        return [value.dtype.str, list(value.shape), len(chunks[-1]), deflated]
    return convert(value, kind, lambda part, kind: pack(part, kind, chunks))


def unpack(value, kind, payload):
    if kind == "array":
        dtype, shape, length, deflated = value
        data, payload[:] = bytes(payload[:length]), payload[length:]
        return np.frombuffer(zlib.decompress(data) if deflated else data, dtype).reshape(shape)
    return convert(value, kind, lambda part, kind: unpack(part, kind, payload))


def convert(value, kind, each):
    """Fails unless the value has exactly the fields and types that the page gives."""
    if kind in PLAIN:
        assert isinstance(value, PLAIN[kind]), (value, kind)
        return value
    if kind[0] == "[":
        return [each(item, kind[1:-1]) for item in value]
    if kind[0] == "{":
        return {key: each(item, kind[1:-1]) for key, item in value.items()}
    assert value.keys() == FIELDS[kind].keys()
    return {name: each(item, FIELDS[kind][name]) for name, item in value.items()}


def write(kind, fields, version=VERSION):
    chunks = []
    return [msgpack.packb([version, {"type": kind} | pack(fields, kind, chunks)]), b"".join(chunks)]


def read(frames, expected_version=VERSION):
    (version, message), payload = msgpack.unpackb(frames[0]), bytearray(frames[1])
    kind = message.pop("type")
    fields = unpack(message, kind, payload)
    assert version == expected_version and not payload
    return kind, fields


def rollout(steps):
    zeros = np.zeros((steps, 2), np.float32)
    return {
        "observations": {"observation": np.ones((steps + 1, 2, 4), np.float32)},
        "final_observations": {"observation": np.ones((0, 4), np.float32)},
        "state": np.zeros((2, 0), np.float32),
        "actions": zeros[..., None],
        "log_probs": zeros - 0.7,
        "rewards": zeros + 1,
        "running_returns": zeros + 1,
        "terminated": zeros > 0,
        "truncated": zeros > 0,
        "valid": zeros == 0,
        "columns": {"env": np.arange(2)},
        "relabels": [],
    }


# fmt: off
SPACES = {
    "observations": [{"path": [], "kind": "vector", "shape": [4], "dtype": "float32", "low": [], "high": [],
                      "wide": False}],
    "actions": [{"path": [], "kind": "discrete", "shape": [], "dtype": "int64", "low": [0.0], "high": [1.0],
                 "wide": False}],
    "mask": "none", "version": "", "mask_key": "action_mask", "mask_order": [],
    "groups": [], "turn_based": False, "state": [],
}
SHAPES = {"policy_head.bias": (2,), "policy_head.weight": (2, 4), "value_head.bias": (1,),
          "value_head.weight": (1, 4)}
NETWORK = f"15 parameters, layout {zlib.crc32(repr(SHAPES).encode()):08x}"
EPISODES = {"episodes": [{"score": 7.5, "length": 3, "info": {"x": 1.0}, "failed": False,
                          "stage": 0, "task": 0, "by_teacher": False}],
            "episode_count": 1}
HEALTH = {"pid": 1, "steps": 2, "unsent_steps": 3, "restarts": 4, "lost_episodes": 5,
          "seconds": [1.0, 2.0, 3.0, 4.0], "last_error": "[bold]boom", "memory": 10**8, "starting": False}
RELABELS = {"sequence": np.arange(2), "time": np.arange(2), "goals": np.ones((2, 4, 3), np.float32),
            "rewards": np.ones((2, 4), np.float32), "terminated": np.ones((2, 4), bool)}
EXAMPLES = {
    "Hello": {},
    "Join": {"name": "plain", "host_id": 9, "workers": 1, "spaces": SPACES, "network": NETWORK,
             "digest": "d"},
    "Delivery": {"lease": 1, "worker": 0, "sequence": 3, "version": 0,
                 "rollout": rollout(4) | {"relabels": [RELABELS]}, **EPISODES},
    "Heartbeat": {"lease": 1, "version": 0, "sent_at": 2.5, "workers": [HEALTH]},
    "Leave": {"name": "plain", "reason": "done"},
    "Progress": {"lease": 1, "worker": 0, "moments": np.ones((3, 5)), "updates": 2, "dropped": 1, "lag": 3,
                 "stats": {"entropy": 0.5}, "task_steps": [4], **EPISODES},
    "Settings": {"settings": {"env": "CartPole-v1", "hidden": [8, 8]}, "digest": "d"},
    "Weights": {"lease": 1, "version": 2, "parameters": np.arange(2000).astype(np.uint8),  # to be compressed
                "statistics": np.ones((3, 5)), "values": {"stage": 2.0}},
    "Refused": {"reason": "no"},
    "Credit": {"lease": 1, "worker": 0, "sequence": 3},
    "Echo": {"lease": 1, "sent_at": 2.5},
    "Rejoin": {"lease": 1},
    "Finished": {},
}
# fmt: on


@pytest.mark.parametrize("kind", typing.get_args(protocol.Message), ids=lambda kind: kind.__name__)
def test_every_header_is_written_and_read_as_the_page_says(kind):
    message = protocol.decode(write(kind.__name__, EXAMPLES[kind.__name__]))
    assert type(message) is kind
    np.testing.assert_equal(
        read(protocol.encode(message, compress=True)), (kind.__name__, EXAMPLES[kind.__name__])
    )


@contextlib.contextmanager
def connected():
    where = address()
    keys = base64.urlsafe_b64decode(Path("run/token").read_text().strip().removeprefix("a3c1_") + "==")
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, 120_000
        socket.curve_serverkey, socket.curve_secretkey = keys[:32], keys[32:]
        socket.curve_publickey = zmq.curve_public(z85.encode(keys[32:]))
        socket.connect(f"tcp://{where}")
        yield socket


def ask(socket, kind, answer, **changes):
    socket.send_multipart(write(kind, EXAMPLES[kind] | changes))
    return hear(socket, answer)


def hear(socket, kind):
    while (message := read(socket.recv_multipart()))[0] != kind:
        assert message[0] == "Weights"  # only they come unasked
    return message[1]


LEARNER = "learner --env CartPole-v1 --preset none --network linear --listen 127.0.0.1:0 --run-dir run"


def test_a_host_made_from_the_page_takes_part_in_a_run_with_rollouts_of_any_length(start):
    flags = "--algo support.learners:TWICE --rollout 4 --batch 12 --steps 24 --report-every 0.1"
    learner = start(*LEARNER.split(), *flags.split())
    with connected() as socket:
        offered = ask(socket, "Hello", "Settings")
        assert offered["settings"]["rollout"] == 4
        assert not offered["settings"].keys() & {"algo", "lr", "epochs", "listen", "extra_settings"}
        assert "other settings" in ask(socket, "Join", "Refused")["reason"]
        assert ask(socket, "Heartbeat", "Rejoin") == {"lease": 1}
        weights = ask(socket, "Join", "Weights", digest=offered["digest"])
        lease = weights["lease"]
        assert weights["parameters"].shape == (15,) and weights["values"] == {"batches": 0}

        for sequence, steps in enumerate((4, 2)):
            credit = ask(socket, "Delivery", "Credit", lease=lease, sequence=sequence, rollout=rollout(steps))
            assert credit["sequence"] == sequence
        wait_until(lambda: status()["metrics"].get("updates") == 2)
        assert ask(socket, "Heartbeat", "Echo", lease=lease)["sent_at"] == 2.5
        weights = hear(socket, "Weights")
        assert (weights["version"], weights["values"]) == (2, {"batches": 1})

        for sequence in (2, 3, 4):
            ask(socket, "Delivery", "Credit", lease=lease, sequence=sequence, rollout=rollout(2))
        hear(socket, "Finished")
        socket.send_multipart(write("Leave", EXAMPLES["Leave"]))
        assert learner.wait() == 0
    last = metrics()[-1]
    assert [last[name] for name in ("steps", "updates", "return_mean", "bad_messages")] == [24, 4, 7.5, 0]


def test_a_run_that_accepts_nothing_fails_with_the_reason(start):
    learner = start(*LEARNER.split(), "--rollout", 4)
    with connected() as socket:
        lease = ask(socket, "Join", "Weights", digest=ask(socket, "Hello", "Settings")["digest"])["lease"]
        for sequence, steps in enumerate([5] * 19 + [4] + [5] * 19):
            ask(socket, "Delivery", "Credit", lease=lease, sequence=sequence, rollout=rollout(steps))
        assert ask(socket, "Heartbeat", "Echo", lease=lease)
        socket.send_multipart(
            write("Delivery", EXAMPLES["Delivery"] | {"lease": lease, "rollout": rollout(5)})
        )
        assert learner.wait() == 1
    assert re.search("rollouts keep being refused: .* have up to 4 steps", learner.output)


@pytest.mark.parametrize(("version", "workers"), [(1, 0), (1, 1), (3, 0)])
def test_a_host_of_an_older_protocol_is_told_in_its_own_version_to_upgrade(start, version, workers):
    learner = start(*LEARNER.split(), "--workers", workers, "--steps", "1G")
    with connected() as socket:
        socket.send_multipart(write("Hello", {}, version=version))
        kind, fields = read(socket.recv_multipart(), expected_version=version)
    assert kind == "Refused" and fields["reason"].endswith("upgrade a3c on the host")
    learner.says("upgrade a3c on the host")


def test_a_host_says_that_a_learner_of_the_first_protocol_needs_the_upgrade(start):
    public, secret = zmq.curve_keypair()
    token = "a3c1_" + base64.urlsafe_b64encode(z85.decode(public) + bytes(range(32))).decode().rstrip("=")
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.linger, socket.rcvtimeo, socket.curve_server, socket.curve_secretkey = 0, 120_000, True, secret
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        worker = start("worker", "--connect", f"127.0.0.1:{port}", env={"A3C_TOKEN": token})
        identity, *_ = socket.recv_multipart()
        socket.send_multipart([identity, *write("Refused", {"reason": "another version"}, version=1)])
        assert worker.wait() == 2 and "upgrade a3c on the learner" in worker.output
