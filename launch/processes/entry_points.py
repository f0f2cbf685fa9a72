"""Where the worker and learner processes begin. The fork server preloads what this imports."""

from a3c.launch.processes.process import LauncherPipe
from a3c.learner.startup import LearnerSpec, run_learner
from a3c.workers.vitals import Vitals
from a3c.workers.worker import WorkerSpec, run_worker


def work(_: LauncherPipe, vitals: Vitals, worker_spec: WorkerSpec, index: int, restarts: int) -> None:
    run_worker(worker_spec, index, restarts, vitals)


def learn(pipe: LauncherPipe, spec: LearnerSpec) -> None:
    run_learner(spec, pipe.send, lambda: pipe.stopping)
