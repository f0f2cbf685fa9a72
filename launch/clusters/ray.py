"""`a3c launch ray`: Ray places `a3c learner` and `a3c worker` commands, and this restarts the lost ones."""

import contextlib
import logging
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.errors import RunFailed, UsageError, import_extra
from a3c.launch.clusters.deployment import Deployment, Site
from a3c.launch.processes.interrupts import Interrupts
from a3c.launch.runs.run_directory import RunDirectory
from a3c.launch.runs.run_log import RunLog
from a3c.transport.tokens import VARIABLE
from a3c.workers import linux

log = logging.getLogger(__name__)
MAX_FAILURES_IN_A_ROW = 5
QUICK_FAILURE_SECONDS = 600
STOP_SECONDS = 60
LOST = -1000  # in place of an exit status, when the actor or its node went with the command


class CommandActor:
    """The Ray actor: one command, which dies with it. Ray alone may leave a subprocess behind."""

    def describe_node(self, marker: str) -> tuple[str, int, bool]:
        """This node's address, a free port on it, and whether it sees the marker file."""
        with socket.socket() as probe:
            probe.bind(("", 0))
            return (
                sys.modules["ray"].util.get_node_ip_address(),
                probe.getsockname()[1],
                Path(marker).exists(),
            )

    def start(self, site: Site, words: list[str], variables: dict[str, str], folder: str) -> None:
        script = "\n".join([*site.setup, f"exec {site.command_line(words)}"])
        if not sys.modules["ray"].get_gpu_ids():  # some versions of Ray then leave every GPU in sight
            variables = variables | {"CUDA_VISIBLE_DEVICES": ""}
        self._process = subprocess.Popen(
            ["bash", "-c", script],
            env=os.environ | variables,
            cwd=folder if Path(folder).is_dir() else None,
            preexec_fn=linux.die_with_parent,
        )

    def status(self) -> int | None:
        return self._process.poll()

    def stop(self) -> None:
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)


class Job:
    """A command on the cluster. Nothing here waits for Ray to find it a node."""

    def __init__(self, ray: Any, **placement: Any) -> None:
        self._ray = ray
        self.actor = ray.remote(CommandActor).options(**placement).remote()
        self.began = time.monotonic()
        self._asked: Any = None

    def start(self, site: Site, words: list[str], variables: dict[str, str]) -> None:
        self.actor.start.remote(site, words, variables, os.getcwd())

    def status(self) -> int | None:
        self._asked = self._asked or self.actor.status.remote()
        if not self._ray.wait([self._asked], timeout=0.01)[0]:
            return None
        asked, self._asked = self._asked, None
        try:
            return self._ray.get(asked)  # type: ignore[no-any-return]
        except self._ray.exceptions.RayError:
            return LOST


@dataclass(frozen=True)
class Placement:
    """Which Ray cluster to use, what each learner asks of it, and how programs start there."""

    address: str | None
    learner_gpus: float
    site: Site


class Driver:
    """Starts the learners and the worker hosts on Ray, and starts again whichever is lost."""

    def __init__(
        self, ray: Any, deployment: Deployment, placement: Placement, marker: str, interrupts: Interrupts
    ) -> None:
        self._ray, self._deployment, self._placement = ray, deployment, placement
        self._marker, self._interrupts = marker, interrupts
        self._directory = RunDirectory(deployment.run_dir)
        cores = [
            int(cpus)
            for node in ray.nodes()
            if node["Alive"] and (cpus := node["Resources"].get("CPU", 0)) >= 1
        ]
        self._hosts = deployment.hosts or len(cores) or 1
        self._workers = deployment.workers or min(cores, default=1)
        self._cpus = min(self._workers, max(cores, default=self._workers))  # waiting envs may outnumber cores
        self._learners: list[Job] = []
        self._jobs: dict[int, Job] = {}
        self._address = ""
        self._failures = {"learner": 0, "worker": 0}

    def run(self) -> None:
        while True:
            self._interrupts.check()
            self._learners = self._learners or self._start_learners()
            statuses = [job.status() for job in self._learners]
            if statuses[0] == 0:
                return
            if status := next(filter(None, statuses), None):
                self._count_failure("learner", self._learners[0], status)
                self._stop(self._learners)
                self._learners = []
            else:
                self._replace_workers()
            time.sleep(0.2)

    def close(self) -> None:
        self._stop([*self._learners, *self._jobs.values()])

    def _start_learners(self) -> list[Job]:
        ray, ranks, gpus = self._ray, self._deployment.learners, self._placement.learner_gpus
        # Where it can, rank 0 stays on this node, which sees the run directory without a shared disk.
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
            ray.get_runtime_context().get_node_id(), soft=True
        )
        jobs = [
            Job(ray, num_cpus=0, num_gpus=gpus, scheduling_strategy="SPREAD" if rank else here)
            for rank in range(ranks)
        ]
        asked = jobs[0].actor.describe_node.remote(self._marker)
        while not ray.wait([asked], timeout=0.2)[0]:
            self._interrupts.check()
        try:
            host, port, sees_the_run = ray.get(asked)
        except ray.exceptions.RayActorError:  # its status will say so
            return jobs
        if not sees_the_run:
            raise UsageError(
                f"the learner's node {host} does not see {self._directory.path}: use a shared disk"
            )
        listen = [] if "listen" in self._deployment.given else ["--listen", f"{host}:0"]
        words = [*self._deployment.learner_words(), *listen]
        for rank, job in enumerate(jobs):
            variables = {"RANK": rank, "WORLD_SIZE": ranks, "MASTER_ADDR": host, "MASTER_PORT": port}
            job.start(self._placement.site, words, {name: str(x) for name, x in variables.items()})
        return jobs

    def _replace_workers(self) -> None:
        """Workers get the address and the token from here, so they need no shared disk."""
        if not (address := ",".join(self._directory.read_addresses())):
            return
        if address != self._address:
            self._stop(list(self._jobs.values()))
            self._jobs, self._address = {}, address
        for host in range(self._hosts):
            if (job := self._jobs.get(host)) and (status := job.status()):
                self._count_failure("worker", job, status)
                self._stop([self._jobs.pop(host)])
            if host not in self._jobs:
                self._jobs[host] = Job(self._ray, num_cpus=self._cpus, scheduling_strategy="SPREAD")
                token = {VARIABLE: self._directory.token.read_text()}
                words = self._deployment.worker_words(address, self._workers)
                self._jobs[host].start(self._placement.site, words, token)

    def _count_failure(self, role: str, job: Job, status: int) -> None:
        """A lost node or a kill is the cluster's doing. Only a command's own, quick failure counts."""
        if status in (126, 127):
            raise UsageError(f"the {role}'s command cannot be run; the shell's message is above")
        if status == 2:
            raise UsageError(f"the {role} refused its input; its message is above")
        if time.monotonic() - job.began > QUICK_FAILURE_SECONDS:
            self._failures[role] = 0
        elif 0 < status < 128:
            self._failures[role] += 1
        if self._failures[role] >= MAX_FAILURES_IN_A_ROW * (self._hosts if role == "worker" else 1):
            raise RunFailed(f"the {role} keeps failing; its messages are above")
        log.warning(
            "a %s %s; starting it again", role, "was lost" if status == LOST else f"ended with {status}"
        )

    def _stop(self, jobs: list[Job]) -> None:
        placed = [job for job in jobs if self._ray.wait([job.actor.status.remote()], timeout=1)[0]]
        if stops := [job.actor.stop.remote() for job in placed]:
            self._ray.wait(stops, num_returns=len(stops), timeout=STOP_SECONDS)
        for job in jobs:
            self._ray.kill(job.actor)


def launch(deployment: Deployment, placement: Placement, *, dry_run: bool) -> None:
    if dry_run:
        print(f"{deployment.learners} x a3c {shlex.join(deployment.learner_words())}")
        worker = deployment.worker_words("HOST:PORT", deployment.workers or linux.cores())
        command = f"{placement.site.worker_prefix or ''} a3c {shlex.join(worker)}".lstrip()
        print(f"{deployment.hosts or 'every node'} x {command}")
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", "ray")
    local = {"address": "local", "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    address = placement.address or os.environ.get("RAY_ADDRESS")
    try:
        ray.init(**({"address": address} if address else local), logging_level=logging.WARNING)
    except (ConnectionError, ValueError) as error:
        raise UsageError(f"no Ray cluster answers at {address}: {error}") from error
    deployment.run_dir.mkdir(parents=True, exist_ok=True)
    with (
        contextlib.ExitStack() as stack,
        RunLog(),
        Interrupts() as interrupts,
        tempfile.NamedTemporaryFile(prefix=".ray-", dir=deployment.run_dir) as marker,
    ):
        stack.callback(ray.shutdown)
        with contextlib.closing(Driver(ray, deployment, placement, marker.name, interrupts)) as driver:
            driver.run()
        log.info("The run has ended: a3c eval %s", shlex.quote(str(deployment.run_dir)))
