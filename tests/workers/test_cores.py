import math
import os

import pytest

from a3c.workers import linux
from a3c.workers.cpu_quota import cpu_quota

V1 = "4:memory:/\n2:cpu,cpuacct:/docker/ab12\n1:cpuset:/other\n"


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 2.5),
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/box\n", {"pod/box/cpu.max": "max 100000\n", "pod/cpu.max": "50000 100000\n"}, 0.5),
        ("0::/pod/box\n", {"pod/box/cpu.max": "100000 100000\n", "pod/cpu.max": "800000 100000\n"}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        (
            V1,
            {"cpu/docker/ab12/cpu.cfs_quota_us": "-1\n", "cpu/docker/ab12/cpu.cfs_period_us": "1"},
            math.inf,
        ),
        (V1, {"cpu/other/cpu.cfs_quota_us": "1\n", "cpu/other/cpu.cfs_period_us": "1\n"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_the_quota_is_the_least_of_the_groups_that_hold_the_process(tmp_path, membership, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == quota


@pytest.mark.parametrize(
    ("quota", "slurm", "cores"), [(math.inf, "", 64), (2.5, "", 3), (0.2, "", 1), (9, "4", 4)]
)
def test_the_tightest_limit_gives_the_cores(monkeypatch, quota, slurm, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(linux, "cpu_quota", lambda: quota)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", slurm)
    assert linux.cores() == cores
