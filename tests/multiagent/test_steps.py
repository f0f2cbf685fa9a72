"""The steps that each policy learns from, against what scripted envs say that they did."""

import itertools

import numpy as np
import pytest

import a3c
from a3c.data.rollout import Rollout
from a3c.errors import ProtocolError
from a3c.journal.file import Journal
from a3c.journal.reading import read
from a3c.launch.processes.env_process import new_vitals
from a3c.learning.losses import evaluate_rollout, off_policy_estimates
from a3c.multiagent.choosing import actor_policy
from a3c.multiagent.joint import CHOICE, PLAYER, STATUS, Status
from a3c.multiagent.splitting import JointRollout, check_choices
from a3c.workers.acting.collectors import collector_for
from a3c.workers.envs.adapters import open_envs
from a3c.workers.envs.setup import EnvSetup
from support.agents import Scripted

BOTH = pytest.mark.parametrize("env", ["AtOnce", "InTurns"])


@pytest.fixture(autouse=True)
def fresh_script():
    Scripted.moves.clear()
    Scripted.totals.clear()
    Scripted.counter = itertools.count(1)


class Played:
    """Rollouts of three real envs, from an untrained policy."""

    def __init__(self, env, folder, rollouts=30, **settings):
        self.config = a3c.Config(env=f"support.agents:{env}", **{"rollout": 7, "seed": 0} | settings)
        rng, vitals, self.path = np.random.default_rng(0), new_vitals(), folder / "journal"
        with open_envs(EnvSetup(self.config, folder), 3, 0, rng, vitals) as envs:
            self.spaces, self.policy = envs.spaces, actor_policy(self.config, envs.spaces)
            self.policy.network.load(0.3 * rng.standard_normal(self.policy.network.layout.size, np.float32))
            self.policy.normalizer.load(self.policy.normalizer.statistics + np.array([[9], [0], [1e5]]))
            self.policy.head.actor_values = {"opponent": 3.0}
            collector = collector_for(self.config, self.policy, envs, rng, vitals, self.path)
            self.rollouts = [collector.collect() for _ in range(rollouts)]
            self.episodes = collector.take_episodes()
        for rollout in self.rollouts:
            rollout.check(self.spaces, self.config.rollout, self.policy.network.state_size)
            check_choices(rollout, self.spaces)

    def batches(self, rollouts=None):
        """Each is of a few rollouts, and is taken apart with no knowledge of the others."""
        rollouts = rollouts or self.rollouts
        for start in range(0, len(rollouts), 2):
            joint = JointRollout(Rollout.join(rollouts[start : start + 2]), self.spaces)
            for index, group in enumerate(self.spaces.groups):
                if own := joint.of_group(group):
                    yield index, own

    def steps(self, rollouts=None):
        found = []
        for index, own in self.batches(rollouts):
            seen, finals = (
                own.observations["observation"][..., 0],
                iter(own.final_observations["observation"]),
            )
            for column, t in np.argwhere(own.valid.T):
                end, after = "", seen[t + 1, column]
                if own.truncated[t, column]:
                    end, after = "truncated", next(finals)[0]
                if own.terminated[t, column]:
                    end, after = "terminated", None
                state = own.observations["(state)/observation"][t, column, 0]
                numbers = seen[t, column], own.actions[t, column, 0], own.rewards[t, column]
                found.append((self.spaces.groups[index].name, *numbers, end, after, state))
        return sorted(found, key=lambda step: step[1])


def scripted_steps():
    return [(move.agent[:-2], *move[1:]) for move in sorted(Scripted.moves, key=lambda move: move.seen)]


@BOTH
@pytest.mark.parametrize("rollout", [1, 7])
def test_each_move_is_learned_once_with_the_reward_that_it_earned_and_its_true_end(env, rollout, tmp_path):
    played = Played(env, tmp_path, 210 // rollout, rollout=rollout)
    assert played.steps() == scripted_steps()
    assert {move.end for move in Scripted.moves} == {"", "terminated", "truncated"}
    assert "red_1" in {move.agent for move in Scripted.moves}  # which only ever joins late


@BOTH
def test_each_call_with_a_real_action_is_one_step_and_the_score_is_per_agent(env, tmp_path):
    played = Played(env, tmp_path)
    assert sum(rollout.steps for rollout in played.rollouts) == 30 * 7 * 3
    means = [np.mean(list(returns.values())) for returns in Scripted.totals]
    assert sorted(episode.score for episode in played.episodes) == pytest.approx(sorted(means))


@BOTH
def test_targets_are_each_agents_own_discounted_rewards(env, tmp_path):
    played = Played(env, tmp_path, 1, rollout=200, gae_lambda=1, state_critic=False, normalize_rewards=False)
    by_seen, checked = {move.seen: move for move in Scripted.moves}, 0
    for index, own in played.batches():
        policy = played.policy.members[index]

        def value(seen, policy=policy):
            observation = np.full((1, *policy.spaces.observations[0].shape), seen, np.float32)
            return policy.forward({"observation": observation}).values[0]

        def literal(seen, value=value):
            if seen not in by_seen:
                return value(seen)
            move = by_seen[seen]
            return move.reward + (0 if move.end == "terminated" else 0.99 * literal(move.next_seen))

        targets, _, _ = off_policy_estimates(evaluate_rollout(policy, own, played.config), played.config)
        seen = own.observations["observation"][:-1, :, 0][own.valid]
        assert targets[own.valid.ravel()] == pytest.approx([literal(each) for each in seen], abs=1e-3)
        checked += len(seen)
    assert checked == len(by_seen) > 400


@BOTH
@pytest.mark.parametrize("recurrent", ["none", "lstm"])
def test_the_learner_finds_the_probabilities_with_which_agents_acted(env, recurrent, tmp_path):
    played = Played(env, tmp_path, recurrent=recurrent, recurrent_size=4, state_critic=False)
    for index, own in played.batches():
        evaluated = evaluate_rollout(played.policy.members[index], own, played.config)
        assert evaluated.log_rhos[own.valid] == pytest.approx(0, abs=1e-4)
    assert (
        np.concatenate([own.log_probs[own.valid] for index, own in played.batches() if not index]).std() > 0.1
    )


@BOTH
def test_a_failure_ends_every_agents_episode_and_is_laid_to_the_moves_that_it_came_of(env, tmp_path):
    played = Played(env, tmp_path, 10, env_args={"fail_at": 3})
    assert played.steps() == scripted_steps()
    movers = sum(
        (rollout.observations[STATUS][:-1, ..., Status.TURN][~rollout.valid]).sum()
        for rollout in played.rollouts
    )
    assert sum((own.terminated & ~own.valid).sum() for _, own in played.batches()) == movers > 10
    failures = sum((~rollout.valid).sum() for rollout in played.rollouts)
    assert sum(episode.failed for episode in played.episodes) == failures


@BOTH
def test_a_workers_death_cuts_each_agents_return_at_what_it_saw_last(env, tmp_path):
    played = Played(env, tmp_path, 3, rollout=5)
    journal = Journal.open(played.path, played.spaces)
    journal.header.is_sealed = False
    journal.interrupt(env_failed=False)
    cut = read(journal, played.policy.head, played.config).rollout
    assert cut.truncated[-1].all()
    steps = played.steps([played.rollouts[0], played.rollouts[1], cut])
    assert [step[:4] + step[5:] for step in steps] == [step[:4] + step[5:] for step in scripted_steps()]
    assert steps != scripted_steps()


@BOTH
def test_max_episode_steps_truncates_every_agent(env, tmp_path):
    played = Played(env, tmp_path, max_episode_steps=3)
    assert max(episode.length for episode in played.episodes) == 3
    steps, starts = played.steps(), {move.seen for move in Scripted.moves}
    assert [step[:4] + step[5:] for step in steps] == [step[:4] + step[5:] for step in scripted_steps()]
    unended = [step for step in steps if not step[4] and step[5] not in starts]
    assert len(unended) <= 3 * 3  # those of the episodes that are still under way


@BOTH
def test_self_play_learns_only_from_its_own_side_and_takes_each(env, tmp_path):
    played = Played(env, tmp_path, 60, self_play=True)
    own, lineups = set(), set()
    for rollout in played.rollouts:
        players = rollout.actions.reshape(*rollout.valid.shape, 3, -1)[..., PLAYER]
        lineups |= set(map(tuple, players.reshape(-1, 3).tolist()))
        moved = (rollout.observations[STATUS][:-1, ..., Status.TURN] > 0) & (players == 0)
        seen = [rollout.observations[f"{name}/observation"][:-1, ..., 0] for name in ("red", "blue")]
        own |= set(np.concatenate(seen, axis=2)[moved].tolist())
    assert lineups == {(0, 0, 0), (0, 0, 3), (3, 3, 0)}
    assert played.steps() == [step for step in scripted_steps() if step[1] in own] != scripted_steps()


def test_an_actors_agents_go_through_each_policy_in_one_pass(tmp_path, monkeypatch):
    calls, act = [], a3c.NetworkPolicy.act
    monkeypatch.setattr(a3c.NetworkPolicy, "act", lambda *args: calls.append(args[1]) or act(*args))
    Played("Signal", tmp_path, 1)
    assert [{name: len(x) for name, x in seen.items()} for seen in calls] == [
        {"colour": 6},
        {"observation": 3},
    ] * 7


def test_a_choice_outside_its_agents_space_is_refused(tmp_path):
    played = Played("AtOnce", tmp_path, 1)
    played.rollouts[0].actions.reshape(7, 3, 3, -1)[2, 1, 2, CHOICE] = 2
    with pytest.raises(ProtocolError, match="policy blue"):
        check_choices(played.rollouts[0], played.spaces)
