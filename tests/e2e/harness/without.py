"""Runs a command as if the kernel lacked features: without.py FEATURE[,...] COMMAND..."""

import ctypes
import errno
import os
import platform
import socket
import struct
import sys

SOCKET_CALL = {"x86_64": 41, "aarch64": 198}
SENDFILE_CALL = {"x86_64": 40, "aarch64": 71}
INOTIFY_INIT1_CALL = {"x86_64": 294, "aarch64": 26}
OPENAT2_CALL, LANDLOCK_CREATE_RULESET_CALL = 437, 444

# From linux/filter.h, linux/seccomp.h and linux/prctl.h.
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
CALL_NUMBER, FIRST_ARGUMENT = 0, 16
FAIL_WITH, ALLOW = 0x00050000, 0x7FFF0000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2


def without(feature):
    """The command prefix for a test to use."""
    import pytest
    if platform.machine() not in SOCKET_CALL:
        pytest.skip("system call numbers are not known for this CPU")
    return [sys.executable, __file__, feature]


def fail_calls(conditions, error):
    """Installs a seccomp filter: a call for which every (field, value) holds gets `error`."""
    program = [(RETURN, 0, 0, FAIL_WITH | error), (RETURN, 0, 0, ALLOW)]
    for field, value in reversed(conditions):
        program[:0] = [(LOAD, 0, 0, field), (JUMP_IF_EQUAL, 0, len(program) - 1, value)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    zero = ctypes.c_ulong(0)
    if (prctl(PR_SET_NO_NEW_PRIVS, ctypes.c_ulong(1), zero, zero, zero)
            or prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), header)):
        raise OSError(ctypes.get_errno(), "cannot install a seccomp filter")


def hide(feature):
    if feature == "ipv6":
        call = SOCKET_CALL[platform.machine()]
        fail_calls([(CALL_NUMBER, call), (FIRST_ARGUMENT, socket.AF_INET6)], errno.EAFNOSUPPORT)
    elif feature == "sendfile":
        fail_calls([(CALL_NUMBER, SENDFILE_CALL[platform.machine()])], errno.EINVAL)
    elif feature == "openat2":
        fail_calls([(CALL_NUMBER, OPENAT2_CALL)], errno.ENOSYS)
    elif feature == "inotify":
        fail_calls([(CALL_NUMBER, INOTIFY_INIT1_CALL[platform.machine()])], errno.EMFILE)
    elif feature == "landlock":
        fail_calls([(CALL_NUMBER, LANDLOCK_CREATE_RULESET_CALL)], errno.ENOSYS)
    else:
        sys.exit(__doc__)


def main(features, *command):
    for feature in features.split(","):
        hide(feature)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
