"""Starts a run from a teacher or from demonstrations, whatever its algorithm. See docs/teachers.md."""

from a3c.config.settings import Config
from a3c.learner.interface import Learner
from a3c.learner.replay.learner import ReplayLearner
from a3c.learner.rules.rule_learner import build_learner
from a3c.learner.teaching.guided_optimizer import GuidedOptimizer
from a3c.learner.teaching.on_policy import TaughtOnPolicy
from a3c.learner.teaching.replay import TaughtReplay
from a3c.policies.network_policy import NetworkPolicy
from a3c.transport.shared_memory import SharedModel


def build_taught(config: Config, policy: NetworkPolicy, live: SharedModel, ranks: int) -> Learner:
    optimizer = GuidedOptimizer(live.optimizer())
    inner = build_learner(config, policy, optimizer, ranks)
    kind = TaughtReplay if isinstance(inner, ReplayLearner) else TaughtOnPolicy
    learner = kind(config, policy, inner, live)
    optimizer.guide = learner.guided
    return learner
