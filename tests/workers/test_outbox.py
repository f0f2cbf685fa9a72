"""A worker's replacement finds the deliveries that had no credit."""

import contextlib

from a3c.journal.outbox import FREE, Outbox
from a3c.journal.reading import leftovers
from a3c.transport import protocol
from support.parts import collect


def sequences_left_in(folder):
    with contextlib.closing(Outbox(folder, 0)) as outbox:
        return [delivery.sequence for delivery in outbox]


def test_files_are_used_again_and_give_what_is_waiting_in_order(tmp_path):
    with contextlib.closing(Outbox(tmp_path, 0)) as outbox:
        for sequence in range(10, 0, -1):  # ever shorter, so that a file has leftovers at its end
            rollout = collect("CartPole-v1", rollout=sequence)[2]
            delivery = protocol.Delivery.of(1, 0, 11 - sequence, 0, rollout, [])
            outbox.add(delivery, protocol.encode(delivery))
            outbox.remove_up_to(delivery.sequence - 3)
            outbox.save()
        assert sequences_left_in(tmp_path) == [8, 9, 10] and len(list(tmp_path.glob("*.sent"))) == 3
        outbox.remove_up_to(9)
    assert sequences_left_in(tmp_path) == [10]


def test_a_stop_takes_what_a_crashed_worker_had_no_credit_for(tmp_path):
    config, policy, rollout = collect("CartPole-v1", workers=1)
    with contextlib.closing(Outbox(tmp_path, 0)) as outbox:
        for sequence in (1, 2, 3):
            delivery = protocol.Delivery.of(1, 0, sequence, 0, rollout, [])
            outbox.add(delivery, protocol.encode(delivery))
            outbox.save()
        outbox.remove_up_to(1)
    found = leftovers(tmp_path, config, policy.spaces, lease=7)
    assert [(delivery.sequence, delivery.lease) for delivery in found] == [(2, 7), (3, 7)]


def test_a_file_whose_writer_was_killed_counts_as_free(tmp_path):
    (tmp_path / "0-0.sent").touch()
    (tmp_path / "0-1.sent").write_bytes(FREE + b"half a message")
    assert sequences_left_in(tmp_path) == []
