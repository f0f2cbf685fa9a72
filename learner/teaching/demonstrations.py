"""The steps that a run imitates."""

import logging
from pathlib import Path

import numpy as np

from a3c.arrays import Array, Arrays
from a3c.config.settings import Config
from a3c.data.rollout import Rollout
from a3c.data.spaces import Spaces
from a3c.errors import UsageError
from a3c.journal.running_returns import RewardHistory, without_outliers
from a3c.learner.replay.file import ReplayFile, capacity_of
from a3c.learner.replay.store import ReplayStore

log = logging.getLogger(__name__)
MAX_BYTES = 4 * 10**9
LIKELY_REMOTE_WORKERS = 256
MAX_MEASURED_STEPS, MAX_MEASURED_BYTES = 20_000, 2**27
RETURN_STEPS = 100  # the rewards that are summed to estimate the size of returns


class Demonstrations(ReplayStore):
    """A replay of their own, in the run directory, so that a resume needs neither `--demos` nor a teacher."""

    def __init__(self, path: Path, config: Config, spaces: Spaces, capacity: int) -> None:
        super().__init__(ReplayFile(path, spaces, capacity, tasks=bool(config.popart_tasks)))
        self._config, self._spaces = config, spaces

    def add_if_room(self, shown: Rollout) -> None:
        """A full ring would overwrite those of `--demos`, which came first."""
        if not self.held or self._file.cursor + 2 * shown.valid.size + len(shown.state) <= self._capacity:
            self.add(shown)

    def sequences(self, count: int, length: int, rng: np.random.Generator) -> tuple[Arrays, Array, Array]:
        """Observations, actions and `[T, B]` ends of runs of steps. After an end, another is drawn."""
        rows, places, ends = self._rows, [self._draw(count, rng)], np.zeros((length, count), bool)
        for t in range(length - 1):
            following = rows["next"][places[-1]] % self._capacity
            ends[t] = rows["terminated"][places[-1]] | ~rows["is_step"][following]
            places.append(np.where(ends[t], self._draw(count, rng), following))
        flat = np.concatenate(places)
        return self._at(flat), rows["action"][flat], ends

    def typical(self, rng: np.random.Generator) -> Rollout:
        """Steps side by side, with returns, from which the normaliser can take its statistics."""
        config = self._config
        count = min(self.held, MAX_MEASURED_STEPS, 1 + MAX_MEASURED_BYTES // self._spaces.step_bytes)
        drawn = self.sample(count, rng, gamma=config.gamma, length=RETURN_STEPS, clip=config.clip_rewards)
        returns, _ = without_outliers(drawn.rewards[None], RewardHistory(0, 0))
        none = np.zeros((1, count), bool)
        return Rollout(
            observations={name: np.stack([x, x]) for name, x in drawn.observations.items()},
            final_observations=self._spaces.allocate(0),
            state=np.zeros((count, 0), np.float32),
            actions=drawn.actions[None],
            log_probs=np.zeros_like(returns),
            rewards=np.zeros_like(returns),
            running_returns=returns * config.normalize_rewards,
            terminated=drawn.discounts[None] == 0,
            truncated=none,
            valid=~none,
            columns={"task": drawn.tasks.astype(np.int64)},
        )


def open_demonstrations(path: Path, config: Config, spaces: Spaces, teacher_steps: int) -> Demonstrations:
    """Those at `path`, or else new ones: what `--demos` holds, and room for that many steps of a teacher."""
    if (capacity := capacity_of(path)) and (found := Demonstrations(path, config, spaces, capacity)).held:
        return found
    episodes = []
    if config.demos:
        from a3c.demonstrations import read_demonstrations  # only such a run needs the readers

        episodes = read_demonstrations(config, spaces)
    rows, limit = sum(episode.steps + 2 for episode in episodes), MAX_BYTES // spaces.step_bytes
    if rows > limit:
        raise UsageError(f"--demos needs {rows:,} rows, and for this env the limit is {limit:,}")
    if config.teacher:  # a step may take two rows, and rollouts are under way when the teacher's turn ends
        actors = (config.workers or 0) + (LIKELY_REMOTE_WORKERS if config.listen else 0)
        under_way = actors * (config.credits + 1) * config.envs_per_worker * (config.rollout + 1)
        rows += 2 * (teacher_steps + under_way)
    partial = path.with_suffix(".partial")  # or a kill could leave a part of them, to be taken for all
    partial.unlink(missing_ok=True)
    if episodes:
        mean = sum(float(episode.rewards.sum()) for episode in episodes) / len(episodes)
        log.info("The %s demonstrated episodes have a mean return of %.4g", f"{len(episodes):,}", mean)
    demonstrations = Demonstrations(partial, config, spaces, min(rows, limit))
    for episode in episodes:
        demonstrations.add(episode)
    partial.replace(path)
    return demonstrations
