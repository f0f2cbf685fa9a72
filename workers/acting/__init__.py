"""What runs a policy in envs: the collector, both kinds of actor, and the evaluator."""
