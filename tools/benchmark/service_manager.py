"""A stand-in for systemd's notify socket and file descriptor store. The tests use it too."""

import fcntl
import os
import select
import signal
import socket
import uuid

RESTART_SIGNAL = signal.SIGRTMIN
STOP_SIGNAL = signal.SIGRTMIN + 1
TIMEOUT_SECONDS = 20
FIRST_PASSED_FD = 3
# Far enough up that moving them down for the service overwrites none.
FIRST_STORED_FD = 500


class ServiceManager:
    """It reads its messages only when it is called, so it needs no thread."""

    def __init__(self) -> None:
        name = f"baton-manager-{uuid.uuid4()}"
        self.environment = {"NOTIFY_SOCKET": f"@{name}"}
        self.stored: dict[int, str] = {}
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"\0{name}")
        self._socket.settimeout(TIMEOUT_SECONDS)

    def command_prefix(self) -> list[str]:
        """Passes the store to the command that follows. Give `stored` to Popen as `pass_fds`."""
        while select.select([self._socket], [], [], 0)[0]:
            self._receive()
        moves = " ".join(f"{place}<&{fd}-" for place, fd in enumerate(self.stored, FIRST_PASSED_FD))
        return ["bash", "-c", f"export LISTEN_PID=$$ LISTEN_FDS={len(self.stored)}"
                f' LISTEN_FDNAMES={":".join(self.stored.values())}; exec "$@" {moves}', "bash"]

    def wait_for(self, field: str) -> None:
        """Reads up to a message with this field, such as READY."""
        while field not in self._receive():
            pass

    def close(self) -> None:
        """Lets go of everything, as systemd does when the service has stopped for good."""
        self._socket.close()
        while self.stored:
            os.close(self.stored.popitem()[0])

    def _receive(self) -> dict[str, str]:
        text, fds, _, _ = socket.recv_fds(self._socket, 4096, 253)
        fields = dict(line.split("=", 1) for line in text.decode().splitlines())
        for fd in fds:
            self.stored[fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, FIRST_STORED_FD)] = fields["FDNAME"]
            os.close(fd)
        if "FDSTOREREMOVE" in fields:
            for fd in [fd for fd, name in self.stored.items() if name == fields["FDNAME"]]:
                del self.stored[fd]
                os.close(fd)
        return fields
