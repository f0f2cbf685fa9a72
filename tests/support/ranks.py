"""Run by torchrun: each rank saves its weights at the start and after each of five updates."""

import os

import numpy as np

from a3c.learner.distributed import ShardedImpala, follow
from a3c.learner.rules.impala import Impala
from a3c.learning.optim import RMSProp
from support.parts import collecting


def weights_under(kind):
    # Three envs with void steps make uneven shards, and the small norm makes the clipping bind.
    settings = {"envs_per_worker": 3, "max_grad_norm": 0.1, "lr": 0.01, "device": "cpu"}
    with collecting("support.tasks:vector_counter", **settings) as (config, collector, _):
        batches, policy = [collector.collect() for _ in range(5)], collector.policy
    policy.normalizer.load(policy.normalizer.measure(batches[0]))
    rule, history = kind(config, policy, RMSProp(policy.layout.size)), [policy.network.parameters.copy()]
    for batch in batches:
        policy.add(rule.update(batch, config.lr)[0])
        history.append(policy.network.parameters.copy())
    rule.close()
    return history


if __name__ == "__main__":
    if os.environ["RANK"] == "0":
        np.save("rank-0.npy", weights_under(ShardedImpala))
        np.save("alone.npy", weights_under(Impala))
    else:
        np.save("rank-1.npy", [weights.copy() for weights in follow("cpu")])
