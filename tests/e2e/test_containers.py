"""The conditions that containers impose."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from harness.system import (SANITIZED, children, free_port, needs, proc_status, refuses, unshare,
                            wait_for, write)
from rig.without import without

CPUS = sorted(os.sched_getaffinity(0))


def test_as_pid_1_it_reaps_reloads_and_stops_on_term(baton):
    prefix = unshare("--pid", "--fork", "--kill-child", "--mount-proc", setup="sleep 600 &")
    server = baton.serve(launch={"prefix": prefix})
    [server.pid] = children(server.process.pid)
    assert proc_status(server.pid, "NSpid")[-1] == "1"

    [stray] = [pid for pid in server.workers(2) if proc_status(pid, "Name") in (["sleep"], ["sh"])]
    os.kill(stray, signal.SIGKILL)
    assert server.worker() != stray

    server.configure(site={"root": baton.second_root()})
    server.signal(signal.SIGHUP)
    wait_for(lambda: server.get("/f.txt").body == b"second", "the new root")
    server.signal(signal.SIGTERM)
    assert server.wait() == 0


def test_a_read_only_file_system_is_enough(baton):
    folder = shlex.quote(str(baton.folder))
    prefix = unshare("--mount", setup=f"""
        for place in / /run /tmp /var/tmp /dev/shm {folder}; do
            mount -o remount,bind,ro "$(findmnt -fn -o TARGET -T "$place")" || true
        done
        test ! -w {folder}""")
    server = baton.serve(launch={"prefix": prefix})
    server.reload(site={"root": baton.second_root()})
    server.must("upgrade")
    assert server.get("/f.txt").body == b"second"


def test_a_log_on_a_read_only_file_system_gets_a_hint_for_systemd(baton, folder):
    (folder / "logs").mkdir()
    prefix = unshare("--mount", setup=f"mount -t tmpfs -o ro none {shlex.quote(str(folder))}/logs")
    server = baton.spawn("-c", baton.configure(log={"access": "logs/access.log"}), prefix=prefix)
    assert server.wait() == 1
    assert "add its folder to ReadWritePaths=" in server.stderr()


def with_cpu_quota(baton, cpus):
    """A prefix that covers /sys/fs/cgroup with plain files that give our cgroups a quota."""
    fake = baton.folder / "cgroup"
    quota = int(cpus * 100_000) if cpus else None
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            write(fake / group.lstrip("/") / "cpu.max", f"{quota or 'max'} 100000\n")
        elif "cpu" in controllers.split(","):
            for mount in ("cpu", controllers):
                write(fake / mount / group.lstrip("/") / "cpu.cfs_quota_us", f"{quota or -1}\n")
                write(fake / mount / group.lstrip("/") / "cpu.cfs_period_us", "100000\n")
    return unshare("--mount", setup=f"mount --bind {shlex.quote(str(fake))} /sys/fs/cgroup")


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("allowed, quota, workers",
                         [(2, None, 2), (1, None, 1), (2, 0.5, 1), (2, 8, 2)])
def test_auto_workers_follow_affinity_and_quota(baton, allowed, quota, workers):
    pin = ["taskset", "--cpu-list", ",".join(map(str, CPUS[:allowed]))]
    server = baton.serve(workers=None, launch={"prefix": with_cpu_quota(baton, quota) + pin})
    assert len(server.workers()) == workers


# Few machines let a test raise its limit this far, so the server is told that it has.
HUGE_LIMIT = """
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" int getrlimit(__rlimit_resource_t resource, rlimit* limit) noexcept {
  if (resource != RLIMIT_NOFILE) return syscall(SYS_prlimit64, 0, resource, nullptr, limit);
  limit->rlim_cur = limit->rlim_max = 1073741816;
  return 0;
}

extern "C" int setrlimit(__rlimit_resource_t resource, const rlimit* limit) noexcept {
  return resource == RLIMIT_NOFILE ? 0 : syscall(SYS_prlimit64, 0, resource, limit, nullptr);
}
"""


@needs("c++")
@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer needs unlimited address space")
def test_a_huge_descriptor_limit_costs_no_memory(baton):
    shim = baton.folder / "limit.so"
    subprocess.run(["c++", "-shared", "-fPIC", "-o", shim, "-xc++", "-",
                    "-Wl,--defsym=getrlimit64=getrlimit,--defsym=setrlimit64=setrlimit"],
                   input=HUGE_LIMIT, text=True, check=True)
    # A table of even one byte for each descriptor would not fit in this address space.
    server = baton.serve(launch={"prefix": ["prlimit", f"--as={2**30}"],
                                 "env": {"LD_PRELOAD": str(shim)}})
    server.reload()
    server.must("upgrade")
    assert server.get("/f.txt").body == b"first"


@pytest.mark.parametrize("host", ["", "localhost"])
def test_without_ipv6_an_address_still_binds(baton, host):
    port = free_port()
    server = baton.serve(site={"listen": [f"{host}:{port}"]}, launch={"prefix": without("ipv6")})
    server.reload(workers=2)
    assert server.get("/f.txt").body == b"first"
    assert refuses(port, "127.0.0.2") == (host == "localhost")
