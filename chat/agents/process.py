"""An agent subprocess that exchanges JSON lines over stdio. Terminating it also kills its descendants."""

import asyncio
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import psutil
from django.conf import settings
from django.utils.translation import gettext as _

from chat.agents.driver import AgentError, DriverConfig
from chat.runtime.executors import run_in_read_pool
from chat.runtime.supervisor import cancel_tasks
from chat.utils.errors import MALFORMED_DATA_ERRORS
from chat.utils.text import decode_output_tail

MAX_LINE_BYTES = 64 * 2**20
MAX_STDERR_BYTES = 2_000
EXIT_TIMEOUT_SECONDS = 1.0
# Child processes inherit this variable, so they can be found after their parent or Superchat has exited.
PROCESS_MARKER_VARIABLE = "AGENT_PROCESS_MARK"
PRIVATE_VARIABLE_PREFIXES = ("SUPERCHAT_", "DJANGO_SETTINGS_MODULE", "RUN_MAIN")


def get_inherited_environment() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if not name.startswith(PRIVATE_VARIABLE_PREFIXES)
    }


class AgentProcess:
    def __init__(self, config: DriverConfig) -> None:
        self._config = config
        self._marker = f"{config.holder}-{uuid.uuid4().hex}"
        self._process: asyncio.subprocess.Process | None = None
        self._messages: asyncio.Queue[dict[str, Any] | AgentError] = asyncio.Queue()
        self._stderr = b""
        self._readers: list[asyncio.Task[None]] = []

    @property
    def is_alive(self) -> bool:
        return bool(self._readers) and not self._readers[0].done()

    async def start(self, command: Sequence[str]) -> None:
        try:
            self._process = await asyncio.create_subprocess_exec(
                os.path.expanduser(command[0]),  # noqa: PTH111  # Path would drop a leading "./".
                *command[1:],
                cwd=self._config.workspace,
                env={
                    **get_inherited_environment(),
                    **self._config.env,
                    PROCESS_MARKER_VARIABLE: self._marker,
                },
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                limit=MAX_LINE_BYTES,
                start_new_session=True,  # Ctrl-C must reach only Superchat, which terminates its agents.
            )
        except OSError as error:
            params = {"command": command[0], "error": error.strerror}
            raise AgentError(
                _("Cannot start %(command)s: %(error)s. Check the agent's command.") % params
            ) from error
        self._readers = [asyncio.create_task(self._read_stdout()), asyncio.create_task(self._read_stderr())]

    def send(self, message: dict[str, Any]) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any]:
        message = await self._messages.get()
        if isinstance(message, AgentError):
            raise message
        return message

    def clear_stderr(self) -> None:
        """Discard the startup output, which does not explain a later exit."""
        self._stderr = b""

    async def terminate(self) -> None:
        process_tree = await run_in_read_pool(_find_process_tree, self._marker)
        if process := self._process:
            assert process.stdin
            process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), EXIT_TIMEOUT_SECONDS)
        await run_in_read_pool(kill_processes, self._marker, process_tree)
        if process:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), EXIT_TIMEOUT_SECONDS)
        await cancel_tasks(self._readers)

    async def _read_stdout(self) -> None:
        assert self._process and self._process.stdout
        try:
            while line := await self._process.stdout.readline():
                with suppress(*MALFORMED_DATA_ERRORS):  # Wrappers and extensions also print non-JSON lines.
                    if isinstance(message := json.loads(line), dict):
                        self._messages.put_nowait(message)
        except ValueError:
            cause = _("The agent printed a line of over %d MiB.") % (MAX_LINE_BYTES // 2**20)
            self._messages.put_nowait(AgentError(cause))
            while await self._process.stdout.read(2**16):
                pass
            return
        # The end of stderr and the exit code arrive independently, in any order.
        await asyncio.wait([self._readers[1]], timeout=EXIT_TIMEOUT_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), EXIT_TIMEOUT_SECONDS)
        cause = _("The agent exited (code %s).") % self._process.returncode
        self._messages.put_nowait(
            AgentError(f"{cause}\n{decode_output_tail(self._stderr, MAX_STDERR_BYTES)}".strip())
        )

    async def _read_stderr(self) -> None:
        assert self._process and self._process.stderr
        while data := await self._process.stderr.read(2**16):
            # Keep one extra byte, so that `decode_output_tail` can detect the truncation.
            self._stderr = (self._stderr + data)[-MAX_STDERR_BYTES - 1 :]


def kill_processes(marker_prefix: str, known_processes: Iterable[psutil.Process] = ()) -> None:
    """Kill the process trees whose marker starts with `marker_prefix`. A holder id matches all its agents."""
    remaining_processes = {*known_processes, *_find_process_tree(marker_prefix)}
    killed_processes: set[psutil.Process] = set()
    while remaining_processes:
        for process in remaining_processes:
            with suppress(psutil.Error):
                process.kill()  # psutil checks the start time, so a reused PID is safe.
        killed_processes |= remaining_processes
        # A process may have forked since the last scan.
        remaining_processes = _find_process_tree(marker_prefix) - killed_processes


def find_holders_with_processes() -> set[str]:
    """Return the lease holders with a running agent process, limited to this `MACHINE_ID`."""
    return {marker.partition("-")[0] for _process, marker in _find_marked_processes(settings.MACHINE_ID)}


def _find_marked_processes(marker_prefix: str) -> Iterator[tuple[psutil.Process, str]]:
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if (marker := process.environ().get(PROCESS_MARKER_VARIABLE, "")).startswith(marker_prefix):
                yield process, marker


def _find_process_tree(marker_prefix: str) -> set[psutil.Process]:
    process_tree: set[psutil.Process] = set()
    for process, _marker in _find_marked_processes(marker_prefix):
        with suppress(psutil.Error, OSError):
            if process not in process_tree:
                process_tree |= {process, *process.children(recursive=True)}
    # If an agent restarted Superchat, this process has inherited the marker and must not be killed.
    current_process = psutil.Process()
    return (
        process_tree
        - {current_process, *current_process.parents(), *current_process.children(recursive=True)}
        if current_process in process_tree
        else process_tree
    )
