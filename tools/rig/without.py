"""Runs a command as if the kernel lacked features: without.py FEATURE[,...] COMMAND..."""

import ctypes
import errno
import os
import socket
import sys

ALLOW, FAIL_WITH, EQUALS = 0x7FFF0000, 0x00050000, 4  # from seccomp.h

# The call that fails, its error, and the first argument for which it does, if not for all.
FEATURES = {
    "inotify": (b"inotify_init1", errno.EMFILE, None),
    "ipv6": (b"socket", errno.EAFNOSUPPORT, socket.AF_INET6),
    "landlock": (b"landlock_create_ruleset", errno.ENOSYS, None),
    "openat2": (b"openat2", errno.ENOSYS, None),
    "sendfile": (b"sendfile", errno.EINVAL, None),
}


class Comparison(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("operator", ctypes.c_int),
                ("value", ctypes.c_uint64), ("unused", ctypes.c_uint64)]


def without(features: str) -> list[str]:
    """The prefix for a command."""
    return [sys.executable, "-I", __file__, features]


def hide(feature: str) -> None:
    name, error, first_argument = FEATURES[feature]
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
    comparison = Comparison(0, EQUALS, first_argument or 0)
    if (seccomp.seccomp_rule_add_array(
            rules, FAIL_WITH | error, seccomp.seccomp_syscall_resolve_name(name),
            int(first_argument is not None), ctypes.byref(comparison))
            or seccomp.seccomp_load(rules)):
        sys.exit("cannot install a seccomp filter")


if __name__ == "__main__":
    for hidden in sys.argv[1].split(","):
        hide(hidden)
    os.execvp(sys.argv[2], sys.argv[2:])
