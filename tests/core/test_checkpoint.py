import dataclasses
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import a3c
from a3c.storage.archive import CheckpointArchive
from a3c.storage.checkpoint import Checkpoint, Counters, DamagedCheckpoint
from a3c.storage.run_folder import RunFolder
from support.parts import collect


@pytest.fixture
def checkpoint():
    config, policy, rollout = collect("CartPole-v1", env_args={"sutton_barto_reward": True})
    counters = Counters(steps=5, recent_returns=[1.5])
    statistics = policy.normalizer.measure(rollout)
    return Checkpoint(
        config, policy.spaces, counters, policy.get_parameters(), statistics, np.ones(3), {"beta": np.ones(1)}
    )


def test_everything_comes_back(checkpoint):
    checkpoint.save(Path("saved"))
    np.testing.assert_equal(vars(Checkpoint.load(Path("saved"))), vars(checkpoint))


@pytest.mark.parametrize("spoil", [lambda x: x[:-9], lambda x: b"", lambda x: x[:-1] + bytes([x[-1] ^ 1])])
def test_damage_is_noticed(checkpoint, spoil):
    checkpoint.save(path := Path("saved"))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(DamagedCheckpoint):
        Checkpoint.load(path)


def test_a_newer_format_is_refused_and_not_taken_for_damage():
    safetensors.numpy.save_file({"x": np.ones(1)}, "saved", {"format": "99"})
    with pytest.raises(a3c.UsageError, match=r"format 99.*upgrade") as caught:
        Checkpoint.load(Path("saved"))
    assert not isinstance(caught.value, DamagedCheckpoint)


def test_old_checkpoints_are_pruned(checkpoint):
    archive = CheckpointArchive(RunFolder(Path()))
    archive.folder.mkdir()
    for steps in (9, 10, 200, 3000, 40000):
        archive.add(dataclasses.replace(checkpoint, counters=Counters(steps=steps)))
    assert [Checkpoint.load(path).counters.steps for path in archive.newest_first()] == [40000, 3000, 200]
