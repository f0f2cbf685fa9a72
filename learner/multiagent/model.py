"""The `Model` of a run with several agents."""

import numpy as np

from a3c.arrays import Array
from a3c.data.rollout import Rollout
from a3c.errors import UsageError
from a3c.learner.interface import Learner
from a3c.learner.model import Model
from a3c.learner.multiagent.learner import JointLearner
from a3c.learner.multiagent.self_play import SelfPlayLearner
from a3c.multiagent.policy import JointPolicy
from a3c.multiagent.splitting import JointRollout, check_choices


class JointModel(Model):
    """Its weights are those of all the policies, and its rollouts are joint ones."""

    policy: JointPolicy

    def _build_learner(self, ranks: int) -> Learner:
        if ranks > 1:
            raise UsageError("several learners do not support an env with several agents")
        if self.config.self_play:
            return SelfPlayLearner(self.config, self.policy, self.live, lambda: self.statistics)
        return JointLearner(self.config, self.policy)

    def check(self, rollout: Rollout) -> None:
        super().check(rollout)
        check_choices(rollout, self.spaces)

    def mostly_absurd(self, rollout: Rollout) -> str | None:
        joint, statistics = JointRollout(rollout, self.spaces), self.policy.normalizer.split(self.statistics)
        for group, member, own in zip(self.spaces.groups, self.policy.members, statistics, strict=True):
            steps = joint.of_group(group)
            if steps and steps.steps and (name := member.normalizer.mostly_absurd(steps, own)):
                return f"{name} of {group.name}"
        return None

    def observe(self, batch: Rollout) -> None:
        """What a failure costs is left to each policy, since it depends on that one's rewards."""
        self.learner.observe(batch)

    def published(self) -> tuple[Array, Array]:
        parameters, statistics = super().published()
        if not isinstance(self.learner, SelfPlayLearner):
            return parameters, statistics
        opponent = self.learner.opponent
        return np.concatenate([parameters, opponent.parameters]), np.hstack([statistics, opponent.statistics])
