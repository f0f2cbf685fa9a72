"""A real Slurm cluster of three nodes and a login node, in namespaces that reach nothing but each other.

Names are as awkward as a site's can be: a node's own name means 127.0.1.1 to it, and no other resolves.
"""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from support.commands import Command, run, wait_until

NODES = ("node1", "node2", "node3")
ADDRESSES = {name: f"10.77.2.{number}" for number, name in enumerate(("login", *NODES), 1)}
CONFIGURATION = """
ClusterName=test
SlurmctldHost=login(10.77.2.1)
SlurmUser=root
AuthInfo=socket={home}/munge,cred_expire=5
StateSaveLocation={home}
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
SlurmdTimeout=20
ReturnToService=2
MinJobAge=3600
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=node[1-3] NodeAddr=10.77.2.[2-4] CPUs=8
PartitionName=main Nodes=ALL Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2 PreemptMode=OFF
"""
ENTER = 'hostname "$0" && mount --bind "$1" /etc/hosts && shift && exec "$@"'


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


class Machines:
    """Named machines on one network."""

    def __init__(self, home, stack):
        self.home = home
        self._namespaces = {name: f"a3c-{os.getpid()}-{home.name}-{name}" for name in ADDRESSES}
        for name, namespace in self._namespaces.items():
            ip(f"netns add {namespace}")
            stack.callback(ip, f"netns delete {namespace}")
            stack.callback(self.kill_everything_on, name)
            (home / f"{name}.hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
            ip(f"-n {namespace} link set lo up")
        login = self._namespaces["login"]
        ip(f"-n {login} link add name eth0 type bridge")
        for name in NODES:
            ip(f"-n {login} link add name {name} type veth peer name eth0 netns {self._namespaces[name]}")
            ip(f"-n {login} link set dev {name} master eth0 up")
        for name, namespace in self._namespaces.items():
            ip(f"-n {namespace} address add {ADDRESSES[name]}/24 dev eth0")
            ip(f"-n {namespace} link set dev eth0 up")

    def on(self, name):
        """The words that run a command on that machine."""
        enter = ["unshare", "--uts", "--mount", "sh", "-c", ENTER, name, f"{self.home}/{name}.hosts"]
        return ["ip", "netns", "exec", self._namespaces[name], *enter]

    def kill_everything_on(self, name):
        while pids := subprocess.check_output(["ip", "netns", "pids", self._namespaces[name]]).split():
            for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none can tell of another's death
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(int(pid), number)


@contextlib.contextmanager
def machines():
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        yield Machines(Path(home), stack)


class Cluster:
    """Calling it runs a command on the login node."""

    def __init__(self, machines):
        self.machines, home = machines, machines.home
        self.daemons = []
        self._variables = {"SLURM_CONF": f"{home}/slurm.conf"}
        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (home / "key").write_bytes(os.urandom(64))
        files = {"socket": "munge", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        self._start("login", "munged", "-F", "--force", *(f"--{a}={home}/{b}" for a, b in files.items()))
        wait_until((home / "munge").exists)
        self._start("login", "slurmctld", "-D")
        for node in NODES:
            (home / node).mkdir()
            self._start(node, "slurmd", "-D")
        self._wait_for_nodes()

    def __call__(self, *words, **options):
        variables = os.environ | self._variables
        return run(*words, program=self.machines.on("login"), env=variables, **options)

    def queue(self, *flags, columns="%i %T %N"):
        return self("squeue", "--noheader", "--array", f"--format={columns}", *flags).stdout.splitlines()

    def empty_the_queue(self):
        self("scancel", "--user=root")
        wait_until(lambda: not self.queue())

    def power_off(self, node):
        self.machines.kill_everything_on(node)

    def power_on(self, node):
        self._start(node, "slurmd", "-D", "-c")
        self._wait_for_nodes()

    def _wait_for_nodes(self):
        def states():
            words = [*self.machines.on("login"), "sinfo", "--noheader", "--Node", "--format=%t"]
            return subprocess.run(words, env=os.environ | self._variables, capture_output=True).stdout.split()

        wait_until(lambda: (found := states()) and set(found) <= {b"idle", b"mix", b"alloc"})

    def _start(self, machine, *words):
        log = self.machines.home / f"{len(self.daemons)}.txt"
        self.daemons.append(Command(words, log, self._variables, self.machines.on(machine)))


@contextlib.contextmanager
def slurm_cluster():
    with machines() as network:
        cluster = Cluster(network)
        try:
            yield cluster
        finally:
            for daemon in cluster.daemons:
                daemon.kill()
                print(daemon.words[-2:], daemon.output[-3000:])
