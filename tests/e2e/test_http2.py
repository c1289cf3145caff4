"""What HTTP/2 adds: streams, windows and fairness."""

import os
import re
import signal
import subprocess

import pytest
from hyperframe.frame import DataFrame, SettingsFrame

from harness import http2, tls
from harness.system import DEADLINE, KIB, MIB, needs, noise, proc_status, wait_for, write


@pytest.fixture
def server(baton):
    return baton.serve_tls()


def test_many_streams_share_a_connection(server, root):
    contents = [noise(n * 3001, n) for n in range(128)]
    for n, content in enumerate(contents):
        write(root / f"{n}.bin", content)
    connection = server.connect_http2()
    with connection.together():
        streams = [connection.start(f"/{n}.bin") for n in range(128)]
    assert all(connection.finish(s).body == content for s, content in zip(streams, contents))
    assert connection.settings[SettingsFrame.MAX_CONCURRENT_STREAMS] == 128


@pytest.mark.parametrize("window, size", [(1, 3000), (1000, 300 * KIB)])
def test_tiny_windows_are_kept_to(server, root, window, size):
    write(root / "a.bin", noise(size))
    connection = server.connect_http2(window=window, shared_window=0)
    stream = connection.start("/a.bin")
    while not stream.over:
        connection.until(lambda: stream.window == 0 or stream.over)
        with connection.together():
            connection.grant(window, stream)
            connection.grant(window)
    assert (stream.body == noise(size)) is True


def test_the_window_of_the_connection_is_kept_to(server, big):
    connection = server.connect_http2(shared_window=0)
    stream = connection.start("/big.bin")
    connection.until(lambda: len(stream.body) == http2.DEFAULT_WINDOW)
    connection.sync()
    connection.grant(len(big))
    assert (connection.finish(stream).body == big) is True


def test_a_stream_without_a_window_holds_up_no_other(server, big):
    connection = server.connect_http2(window=100)
    stalled = connection.start("/big.bin")
    assert connection.get("/f.txt").body == b"first"
    connection.cancel(stalled)
    assert connection.get("/f.txt").body == b"first"


def test_a_large_download_does_not_starve_small_streams(server, big):
    connection = server.connect_http2(receive_buffer=64 * KIB)
    download = connection.start("/big.bin", {"Priority": "u=0"})
    connection.until(lambda: download.body)
    for _ in range(3):
        assert connection.get("/f.txt").body == b"first"
    assert len(download.body) < len(big) / 2
    assert (connection.finish(download).body == big) is True


def test_large_downloads_take_turns(server, big):
    connection = server.connect_http2()
    with connection.together():
        streams = [connection.start("/big.bin") for _ in range(2)]
    connection.until(lambda: any(stream.over for stream in streams))
    assert min(len(stream.body) for stream in streams) > len(big) / 2


def order_of_completion(connection, streams):
    order = []
    while len(order) < len(streams):
        connection.step()
        order += [streams.index(s) for s in streams if s.over and streams.index(s) not in order]
    return order


@pytest.mark.parametrize("size", [40 * KIB, MIB])
def test_replies_leave_by_urgency_and_follow_updates(server, root, size):
    write(root / "a.bin", noise(size))
    connection = server.connect_http2(window=0)
    streams = [connection.start("/a.bin", {"Priority": f"u={u}"}) for u in (5, 1, 3, 6)]
    connection.until(lambda: all(stream.status for stream in streams))
    update = streams[3].id.to_bytes(4, "big") + b"u=0"
    connection.send(len(update).to_bytes(3, "big") + b"\x10" + bytes(5) + update)
    with connection.together():
        for stream in streams:
            connection.grant(size, stream)
    assert order_of_completion(connection, streams) == [3, 1, 2, 0]


def test_a_client_without_a_header_table_is_told_that_none_is_used(server):
    connection = server.connect_http2()
    connection.put(SettingsFrame(settings={SettingsFrame.HEADER_TABLE_SIZE: 0}))
    connection.decoder.max_allowed_table_size = 0
    assert [connection.get("/f.txt").body for _ in range(2)] == [b"first"] * 2


def test_a_large_upload_is_answered_and_then_stopped(server):
    connection = server.connect_http2()
    stream = connection.start("/f.txt", method="POST", end=False)
    for size in (16384, 16384, 16384, 16383):
        connection.put(DataFrame(stream.id, bytes(size)))
    connection.until(lambda: stream.reset is not None)
    assert (stream.status, stream.reset) == (405, http2.NO_ERROR)
    connection.put(DataFrame(stream.id, flags=["END_STREAM"]))
    assert connection.get("/f.txt").body == b"first"


def writes_during(server, action):
    """The sizes of the worker's writes to sockets."""
    worker, trace = server.worker(), server.baton.folder / "trace"
    command = ["strace", "-qq", "-s0", "-e", "trace=sendto,sendmsg", "-o", trace, f"-p{worker}"]
    with subprocess.Popen(command) as strace:
        try:
            wait_for(lambda: proc_status(worker, "TracerPid") != ["0"] or strace.poll(), "strace")
            if strace.poll():
                pytest.skip("may not trace the worker")
            action()
        finally:
            strace.send_signal(signal.SIGINT)
            strace.wait(DEADLINE)
    return [int(size) for size in re.findall(r"(?m)= (\d+)$", trace.read_text())]


@needs("strace")
def test_many_replies_leave_in_one_write(baton, aged_tree):
    server = baton.serve_tls(site={"root": aged_tree / "r1"})
    connection = server.connect_http2()
    connection.get("/small.bin")
    connection.sync()

    def fetch():
        with connection.together():
            streams = [connection.start("/small.bin") for _ in range(50)]
        for stream in streams:
            connection.finish(stream)
        connection.sync()

    sizes = [size for size in writes_during(server, fetch) if size > 100]
    assert len(sizes) == 1


@needs("strace")
def test_a_download_leaves_in_large_writes(server, big):
    connection = server.connect_http2()
    connection.sync()
    sizes = writes_during(server, lambda: connection.get("/big.bin"))
    assert sum(size < KIB for size in sizes) < 20, sizes[:20]


@pytest.mark.parametrize("window", [64 * KIB, http2.MAX_WINDOW],
                         ids=["held by its window", "held by the socket"])
def test_truncating_a_file_resets_only_its_stream(server, root, big, window):
    connection = server.connect_http2(window=window, receive_buffer=64 * KIB)
    download = connection.start("/big.bin")
    connection.until(lambda: len(download.body) >= 64 * KIB)
    for _ in range(20):  # Each gives the worker a turn in which to fill the socket.
        assert server.get("/f.txt").status == 200
    os.truncate(root / "big.bin", 0)
    if window < len(big):
        connection.grant(len(big), download)
    connection.until(lambda: download.over)
    assert download.reset == http2.INTERNAL_ERROR
    assert connection.get("/f.txt").body == b"first"


def test_a_cancelled_download_is_logged_with_what_was_sent(server, big):
    connection = server.connect_http2(window=1000)
    download = connection.start("/big.bin")
    connection.until(lambda: download.window == 0)
    connection.cancel(download)
    assert '"GET /big.bin HTTP/2.0" 200 1000 ' in wait_for(server.stdout, "the access log")


def test_a_request_body_is_ignored(server):
    connection = server.connect_http2()
    stream = connection.start("/f.txt", method="POST", end=False)
    connection.put(DataFrame(stream.id, b"x" * 10000, flags=["END_STREAM"]))
    assert connection.finish(stream).status == 405
    assert connection.get("/f.txt").body == b"first"


def test_a_malformed_request_costs_only_its_stream(server):
    connection = server.connect_http2()
    for path, headers in (("/f.txt", {"Connection": "close"}), ("/f.txt", {"Range": "a\nb"}),
                          ("/f.txt", {"Host": "a b"}), ("f.txt", {}), ("/a b", {}), ("/%zz", {})):
        stream = connection.start(path, headers)
        connection.until(lambda: stream.over)
        assert stream.status == 400 or stream.reset == http2.PROTOCOL_ERROR, (path, headers)
    stream = connection.put_block(connection.new_stream(), connection.header_block("/f.txt")
                                  + connection.encoder.encode({"host": "other.test"}))
    assert connection.finish(stream).status == 400


def test_configured_headers_cannot_make_a_reply_malformed(baton):
    for headers in ({"X-Padded": " a "}, {"Keep-Alive": "timeout=5"}, {"Proxy-Connection": "a"},
                    {"X-Long": "x" * 20000}):
        if baton.run("-c", baton.configure(site={"headers": headers}), "-t").returncode == 0:
            server = baton.serve_tls(site={"headers": headers})
            assert server.client("http2").get("/f.txt").body == b"first"
            server.quit()


def test_http1_after_choosing_http2_gets_a_goaway(server):
    connection = server.connect_tls(tls=tls.context(["h2"]))
    connection.send(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert connection.read_to_end().endswith(http2.PROTOCOL_ERROR.to_bytes(8, "big"))


def test_a_slow_reader_loses_no_reply_to_header_timeout(baton, root):
    write(root / "a.bin", noise(4 * MIB))
    server = baton.serve_tls(limits={"header_timeout": "500ms"})
    connection = server.connect_http2(receive_buffer=16 * KIB)
    download = connection.start("/a.bin")
    connection.until(lambda: download.body)
    head = connection.start("/f.txt", method="HEAD")
    server.connect().read_to_end()  # Takes header_timeout.
    assert connection.finish(head).status == connection.finish(download).status == 200
