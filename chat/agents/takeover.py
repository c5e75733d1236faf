"""Lease takeover from a holder that may have crashed and left agent processes running."""

from chat.agents.process import find_holders_with_processes, kill_processes
from chat.runtime.leases import is_holder_alive


def prepare_takeover(current_holder: str, holder: str) -> bool:
    """Return whether `holder` may take the lease. Blocks while it kills a dead `current_holder`'s agents."""
    if current_holder in ("", holder):
        return True
    if is_holder_alive(current_holder):
        return False
    kill_processes(current_holder)
    return True


def kill_orphan_processes() -> None:
    """Kill dead holders' local agents. Another machine can release their leases, but not their processes."""
    for holder in find_holders_with_processes():
        if not is_holder_alive(holder):
            kill_processes(holder)
