import math
import re
import sys
from pathlib import Path

import pytest

from neurodecode._engine import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

UNLIMITED_V1 = 2**63 - 4096


def test_more_than_the_machine_has():
    memory.check_memory(1e6, "A small job", "")
    with pytest.raises(MemoryError, match=r"This needs 1,000,000\.0 GB.*limit.* Ask for less\.$"):
        memory.check_memory(1e15, "This", "Ask for less.")


@pytest.mark.parametrize(
    ("name", "flag", "field"), [("RLIMIT_AS", "-v", "VmSize"), ("RLIMIT_DATA", "-d", "VmData")]
)
def test_the_limits_of_the_process(name, flag, field):
    import resource

    kind = getattr(resource, name)
    before = resource.getrlimit(kind)
    status = Path("/proc/self/status").read_text()
    used = 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])
    resource.setrlimit(kind, (used + 5 * 10**8, before[1]))
    try:
        memory.check_memory(4.5e8, "This", "")
        with pytest.raises(MemoryError) as refusal:
            memory.check_memory(5.1e8, "This", "")
    finally:
        resource.setrlimit(kind, before)
    refusal.match(rf"needs 0\.5 GB, and the limit is .*ulimit {flag}.* GB is in use")


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 5000}, 5000),
        ("0::/job/step", {"job/step/memory.max": 4000, "job/memory.max": 5000}, 4000),
        ("0::/", {"memory.max": 3000}, 3000),
        ("0::/job", {"job/memory.max": "max", "other/memory.max": 1000}, math.inf),
        (
            "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/",
            {
                "memory/job/step/memory.limit_in_bytes": UNLIMITED_V1,
                "memory/job/memory.limit_in_bytes": 2000,
                "memory/other/memory.limit_in_bytes": 1000,
            },
            2000,
        ),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 6000}, 6000),
    ],
)
def test_the_limit_of_a_control_group(tmp_path, membership, files, limit):
    contents = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, content in {"proc/self/cgroup": membership, **contents}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory.cgroup_limit(str(tmp_path)) == limit


def test_a_system_without_control_groups(tmp_path):
    assert memory.cgroup_limit(str(tmp_path)) == math.inf


def test_a_control_group_refuses_work(monkeypatch):
    monkeypatch.setattr(memory, "cgroup_limit", lambda: 5e8)
    with pytest.raises(MemoryError, match=r"limit is 0\.5 GB.*cgroup"):
        memory.check_memory(6e8, "This", "")
