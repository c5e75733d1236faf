"""A hard memory limit (RLIMIT_DATA) for a running server. It needs Linux, but no root privileges."""

import subprocess
import sys

import psutil

CAN_LIMIT_MEMORY = hasattr(psutil, "RLIMIT_DATA")


def minimize_reserved_memory(installation):
    """Call before `start()`. RLIMIT_DATA also counts full thread stacks and freed heap memory."""
    installation.program = ("sh", "-c", 'ulimit -s 1024 && exec "$@"', "sh", *installation.program)
    installation.env |= {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": str(2**17)}


def limit_memory(process, margin_bytes):
    """Make allocations fail that take `process` more than `margin_bytes` above its current usage."""
    target = psutil.Process(process.pid)
    target.rlimit(psutil.RLIMIT_DATA, (target.memory_info().data + margin_bytes,) * 2)


def can_allocate_under_limit(size, margin_bytes):
    """Try the allocation in a subprocess, because some sandboxes accept RLIMIT_DATA but ignore it."""
    command = [sys.executable, "-S", "-c", f"input(); bytes({size})"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as probe:
        limit_memory(probe, margin_bytes)
        return b"MemoryError" not in probe.communicate(b"\n")[1]
