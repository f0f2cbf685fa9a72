"""Where the worker and learner processes begin. The fork server preloads what this imports."""

from a3c.launch.processes.process import Parent
from a3c.learner.startup import Brief, run_learner
from a3c.workers.vitals import Vitals
from a3c.workers.worker import Assignment, run_worker


def work(_: Parent, vitals: Vitals, assignment: Assignment, index: int, restarts: int) -> None:
    run_worker(assignment, index, restarts, vitals)


def learn(parent: Parent, brief: Brief) -> None:
    run_learner(brief, parent.send, lambda: parent.stopping)
