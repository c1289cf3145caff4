"""Runs a command as if the kernel had no Landlock. Usage: no_landlock.py COMMAND..."""

import ctypes
import errno
import os
import sys

ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000  # from seccomp.h


def hide_landlock() -> None:
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
    call = seccomp.seccomp_syscall_resolve_name(b"landlock_create_ruleset")
    if (seccomp.seccomp_rule_add_array(rules, FAIL_WITH | errno.ENOSYS, call, 0, None)
            or seccomp.seccomp_load(rules)):
        sys.exit("cannot install a seccomp filter")


if __name__ == "__main__":
    hide_landlock()
    os.execvp(sys.argv[1], sys.argv[1:])
