"""The pool, the rating, and fixed opponents."""

import json
import shutil

import numpy as np
import pytest

import a3c
from a3c.launch.cli import main
from a3c.learner.multiagent.pool import CAPACITY, Pool
from a3c.multiagent.choosing import actor_policy
from a3c.multiagent.joint import CHOICE, PLAYER, STATUS, Status, outcomes
from a3c.storage.archive import find_checkpoint
from support.commands import address, metrics, status, wait_until

NIM = "support.agents:Nim"


def evaluated(capsys, *words):
    capsys.readouterr()
    assert main(["eval", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    settings = {"serial": True, "seed": 0, "envs_per_worker": 8, "lr": 3e-3, "hidden": 16, "quiet": True}
    return a3c.train(NIM, self_play=True, steps=12_000, run_dir=tmp_path_factory.mktemp("run"), **settings)


def test_it_finds_the_winning_moves_and_reports_its_progress(trained):
    agent = a3c.load(trained)
    moves = [agent.act({"stones": stones, "action_mask": [1, 1]}) + 1 for stones in (2, 4, 5, 7)]
    assert moves == [2, 1, 2, 1] and trained.metrics["rating"] > 30 and trained.metrics["pool_size"] > 3
    evaluations = [line for line in metrics(trained) if "eval_return" in line]
    assert (
        evaluations[-1]["eval_wins"] >= 0.5
        and not (trained.directory / "checkpoints/best.safetensors").exists()
    )


def test_a_fixed_opponent_is_met_in_both_seats(trained, capsys):
    results = evaluated(capsys, trained.directory, "--opponent", "support.agents:perfect_nim")
    assert results["returns"] == [1, -1] * 5 and (results["wins"], results["losses"]) == (0.5, 0.5)
    assert results["agents"]["black"] == {"episodes": 5, "return_mean": 1, "wins": 1, "draws": 0, "losses": 0}
    words = "--opponent", trained.directory, "--agent", "white", "--env-arg", "stones=[3, 6]"
    assert evaluated(capsys, trained.directory, *words)["returns"] == [1] * 10
    results = evaluated(capsys, trained.directory, "--episodes", 100)
    assert results["opponent"] == "random" and 0 < results["agents"]["white"]["wins"] < 1


def test_the_policy_can_be_its_own_opponent(trained):
    results = trained.evaluate(4, opponent="self", agent="black")
    assert results["returns"] == [1] * 4 and "wins" not in results


@pytest.mark.parametrize("sides", [2, 3, 4])
def test_equal_players_score_a_half_however_many_there_are(sides):
    flags, status, scores = np.eye(sides, dtype=bool), np.ones((sides, Status.COLUMNS)), []
    for winner in flags:
        status[:, Status.RETURN] = winner
        scores += outcomes(status, flags[0], flags)
    assert np.mean(scores) == 0.5


def test_each_version_in_the_pool_has_the_statistics_that_its_weights_expect():
    a3c.train(
        "support.agents:Signal", self_play=True, batch=2048, epochs=1, steps=6200, serial=True, run_dir="run"
    )
    pool = find_checkpoint("run")[1].rule
    counts = pool["pool/statistics"][:, 0].min(axis=1)
    assert counts[0] == 0 and len(counts) > 1 and counts[1:].all()


def test_an_opponents_illegal_move_is_named(trained, capsys):
    assert main(["eval", str(trained.directory), "--opponent", "support.agents:takes_three"]) == 2
    assert "the opponent support.agents:takes_three gave the illegal action 2" in capsys.readouterr().err


def test_a_lone_checkpoint_runs_no_opponent_unasked(capsys):
    a3c.train(NIM, opponent="support.agents:perfect_nim", steps=10, serial=True, run_dir="run")
    assert main(["eval", str(find_checkpoint("run")[0]), "--env", NIM]) == 2
    assert "add --opponent support.agents:perfect_nim" in capsys.readouterr().err


def test_the_pool_and_the_rating_survive_a_resume(trained):
    shutil.copytree(trained.directory, "run")
    before = find_checkpoint("run")[1].rule
    resumed = a3c.resume("run", steps=trained.metrics["steps"] + 3000)
    after, count = find_checkpoint("run")[1].rule, len(before["pool/versions"])
    assert (
        len(after["pool/versions"]) > count
        and abs(resumed.metrics["rating"] - trained.metrics["rating"]) < 100
    )
    for name in ("versions", "parameters", "statistics"):
        assert np.array_equal(after[f"pool/{name}"][:count], before[f"pool/{name}"])


def test_the_pool_spans_the_run_in_a_fixed_size():
    pool = Pool()
    for steps in range(0, 10**7, 1000):
        if pool.is_due(steps):
            pool.add(steps, np.zeros(1), np.zeros(1))
    times = [version.steps for version in pool.versions]
    assert times[0] == 0 and CAPACITY // 2 < len(times) <= CAPACITY and np.diff([*times, 10**7]).max() < 1.5e6


def test_the_rating_settles_where_elos_formula_has_it():
    pool = Pool()
    pool.add(0, np.zeros(1), np.zeros(1))
    for game in range(11_000):
        pool.note_game(1, float(game % 11 > 0))
    assert pool.rating == pytest.approx(400, abs=5)


def test_an_episode_keeps_the_version_that_it_began_with(trained):
    saved = find_checkpoint(trained)[1]
    policy, rng = actor_policy(saved.config, saved.spaces), np.random.default_rng(0)
    observations = saved.spaces.allocate(40)
    observations["player/action_mask"][:], observations[STATUS][..., Status.TURN] = True, 1

    def step(number, favoured, starting):
        weights = np.zeros(policy.network.layout.size, np.float32)
        policy.network.layout.views(weights)["1/policy0/policy_head.bias"][favoured] = 99
        policy.network.load(weights)
        policy.head.actor_values = {"opponent": number}
        observations[STATUS][..., Status.IS_START] = starting[:, None]
        actions = policy.step(observations, None, rng).actions.reshape(40, 2, -1)
        return actions[..., PLAYER], actions[..., CHOICE]

    first, _ = step(1, 0, np.ones(40))
    second, choices = step(2, 1, np.arange(40) < 20)
    assert np.array_equal(second[20:], first[20:]) and set(second[:20].flat) == {0, 2}
    assert set(choices[second == 1]) == {0} and set(choices[second == 2]) == {1}


@pytest.mark.long
def test_the_pool_reaches_a_remote_host(start):
    start(
        "learner", "--env", NIM, "--self-play", "--steps", "2G", "--listen", "127.0.0.1:0", "--run-dir", "run"
    )
    address()
    start("worker", "--connect", "run", "--env", NIM, "--workers", 1)
    # Only games against the pool move the rating, and only this host plays any.
    wait_until(lambda: status()["metrics"].get("rating", 0) > 50 and status()["metrics"]["pool_size"] > 3)
    assert not metrics()[-1]["bad_messages"]
