"""What baton gets right only because the kernel tells it of changes."""

import mmap
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.load import repeating
from harness.slow_disk import SlowDisk
from harness.system import KIB, MIB, unshare, wait_for, write
from harness.trees import TRUSTED_AGE
from harness.wire import request
from rig.descriptors import descriptor_details


def watch_count(server):
    return sum(details.count("inotify wd:") for details in descriptor_details(server.worker()))


def test_a_copy_that_keeps_size_and_mtime_cuts_a_download(server, root, folder, big):
    write(root / "big.bin", big, 1_700_000_000)
    other = write(folder / "other", big[:KIB] + bytes(len(big) - 2 * KIB) + big[-KIB:],
                  1_700_000_000)
    download = server.download("/big.bin")
    subprocess.run(["cp", "-p", other, root / "big.bin"], check=True)
    assert download.is_cut_short()


def test_a_write_through_mmap_cuts_a_download(server, root, big):
    os.utime(root / "big.bin", (1_700_000_000, 1_700_000_000))
    download = server.download("/big.bin")
    with open(root / "big.bin", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[8 * MIB] ^= 1
    assert download.is_cut_short()


@pytest.mark.parametrize("command", ["touch big.bin", "chmod 444 big.bin", "mv big.bin old.bin",
                                     "ln big.bin other.bin"])
def test_a_download_outlives_what_leaves_its_bytes_alone(server, root, big, command):
    download = server.download("/big.bin")
    subprocess.run(command.split(), cwd=root, check=True)
    assert download.arrives_as(big)


def test_copying_over_a_file_under_load_gives_only_whole_versions(client, root, folder):
    versions = [letter * 100 * KIB for letter in (b"a", b"b")]
    sources = [write(folder / str(number), content) for number, content in enumerate(versions)]
    shutil.copy(sources[0], root / "v.bin")
    for _ in range(2):
        assert client.get("/v.bin").body == versions[0]

    def copy():
        for source in sources:
            subprocess.run(["cp", source, root / "v.bin"], check=True)

    with repeating(copy):
        bodies = [client.get("/v.bin").body for _ in range(300)]
    assert [len(body) for body in bodies if body not in versions] == []


@pytest.mark.slow
def test_a_write_that_takes_over_two_seconds_is_seen_to_its_end(server, root, folder):
    """It is slow because the second half of what it writes is on a stalled disk."""
    target = write(root / "slow.bin", b"a" * MIB, 1_700_000_000)
    with SlowDisk(folder / "disk").mounted() as disk, ThreadPoolExecutor() as pool:
        write(disk.files / "half", b"b" * (MIB // 2))
        with (open(disk.root / "half", "rb") as source, open(target, "r+b") as file,
              mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ) as half):
            with disk.stalled():
                written = pool.submit(os.writev, file.fileno(), [b"b" * len(half), half])
                disk.wait_for_readers()
                wait_for(lambda: time.time() > target.stat().st_ctime + TRUSTED_AGE, "it to age")
                early = server.connect()
                early.send(request("/slow.bin", method="HEAD"))
                early.readable(within=0.2)
            assert written.result() == MIB
    tag = server.get("/slow.bin").headers["etag"]
    write(root / "same.bin", b"b" * MIB)
    assert tag == server.get("/same.bin").headers["etag"]


def test_workers_take_a_quarter_of_the_users_watches_at_most(baton, root, folder, big):
    limit = write(folder / "limit", "80\n")
    server = baton.serve(launch={"prefix": unshare(
        "--mount", setup=f"mount --bind {limit} /proc/sys/fs/inotify/max_user_watches")})
    for content in (b"old", b"new"):
        for number in range(40):
            write(root / str(number), content)
            assert [server.get(f"/{number}").body for _ in range(3)] == [content] * 3
    assert watch_count(server) == 18
    download = server.download("/big.bin")
    os.utime(root / "big.bin")
    assert download.arrives_as(big), "some watches are kept for downloads"


def test_without_its_limits_in_proc_files_are_checked_with_stat(baton, root):
    server = baton.serve(launch={"prefix": unshare(
        "--mount", setup="mount -t tmpfs none /proc/sys/fs")})
    assert "inotify is not in use" in server.stderr()
    for content in (b"old", b"new"):
        write(root / "f.txt", content)
        assert [server.get("/f.txt").body for _ in range(3)] == [content] * 3


@pytest.mark.parametrize("change, is_kept", [
    ("touch -m big.bin", True), ("touch -m -c big.bin", True),
    ("touch -m -d 2001-01-01 big.bin", True),
    ("perl -e 'truncate q(big.bin), -s q(big.bin)'", True),
    ("echo x | dd of=big.bin bs=1M seek=9 conv=notrunc && touch -m big.bin", False)])
def test_a_download_survives_a_write_event_only_if_the_bytes_did(server, root, big, change,
                                                                 is_kept):
    download = server.download("/big.bin")
    subprocess.run(change, shell=True, cwd=root, check=True, stderr=subprocess.DEVNULL)
    assert download.arrives_as(big) if is_kept else download.is_cut_short()
