"""Running git on a user's repository."""

import fcntl
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType

from django.conf import settings
from django.utils.translation import gettext as _

from chat.tickets.worktrees.errors import PrivateError

TIMEOUT_SECONDS = 600
# Disable hooks, which a worker can edit in the tree, and signing, which can prompt for a passphrase.
CONFIG_OVERRIDES = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "core.quotePath=false",
    "maintenance.auto=false",  # Its background process would inherit the locks of `acquire_file_lock`.
    "submodule.recurse=false",
)
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
# Without optional locks, a `git status` that is killed leaves no `index.lock` behind.
ENVIRONMENT_OVERRIDES = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}

_lock_descriptors: ContextVar[Mapping[str, int]] = ContextVar("locks", default=MappingProxyType({}))


class GitError(PrivateError):
    def __init__(self, message: str, status: int = -1, output: str = "") -> None:
        super().__init__(f"git: {message}")
        self.status = status
        self.output = output


def run_git(directory: Path, *arguments: str, stdin: Iterable[str] = (), **variables: str) -> str:
    """Return stdout without the final newline, decoded losslessly with `os.fsdecode`. Blocks.

    Each record of `stdin` is terminated by NUL.
    """
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    command = [
        "git",
        "-C",
        str(directory),
        *(part for override in CONFIG_OVERRIDES for part in ("-c", override)),
        *arguments,
    ]
    try:
        process = subprocess.Popen(
            command,
            env=env | ENVIRONMENT_OVERRIDES | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=tuple(_lock_descriptors.get().values()),
            start_new_session=True,  # Ctrl-C in the server's terminal must not interrupt it.
        )
    except FileNotFoundError:
        raise GitError(_("it is not installed.")) from None
    with process:
        try:
            records = b"".join(os.fsencode(record) + b"\0" for record in stdin)
            stdout, stderr = process.communicate(records, TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise GitError(_("it did not finish in %d seconds.") % TIMEOUT_SECONDS) from None
    output = os.fsdecode(stdout).removesuffix("\n")
    if process.returncode:
        message = stderr.decode(errors="replace").strip()[-1000:]
        raise GitError(
            message or _("it exited with code %d.") % process.returncode, process.returncode, output
        )
    return output


def try_git(directory: Path, *arguments: str) -> str | None:
    """Return None if git exits with a nonzero status. Raise `GitError` if git was killed or did not start."""
    try:
        return run_git(directory, *arguments)
    except GitError as error:
        if error.status < 0:
            raise
        return None


def list_records(directory: Path, command: str, *arguments: str, **variables: str) -> list[str]:
    """Run `command` with `-z`, and split its output."""
    return run_git(directory, command, "-z", *arguments, **variables).split("\0")[:-1]


def resolve_revision(directory: Path, revision: str) -> str:
    """Return the object id of `revision`, or "" if there is none."""
    return try_git(directory, "rev-parse", "--verify", "--quiet", revision) or ""


def is_ancestor(directory: Path, commit: str, descendant: str) -> bool:
    return try_git(directory, "merge-base", "--is-ancestor", commit, descendant) is not None


def get_git_directory(directory: Path) -> Path:
    return Path(run_git(directory, "rev-parse", "--absolute-git-dir"))


@contextmanager
def acquire_file_lock(name: str) -> Iterator[None]:
    """A reentrant file lock that git inherits, so that an orphaned git process holds it until it exits."""
    if name in (held_locks := _lock_descriptors.get()):
        yield
        return
    with Path(settings.HOME, "locks", f"{name}.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        token = _lock_descriptors.set({**held_locks, name: file.fileno()})
        try:
            yield
        finally:
            _lock_descriptors.reset(token)


def write_atomically(path: Path, text: str) -> None:
    temporary_path = path.with_name(f"{path.name}.superchat-new")
    temporary_path.unlink(missing_ok=True)
    with temporary_path.open("xb") as file:
        file.write(os.fsencode(text))
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def is_in_repository(directory: Path) -> bool:
    """Check for `.git` without running git, which may not be installed."""
    return any((ancestor / ".git").exists() for ancestor in (directory, *directory.parents))


def get_identity_variables(directory: Path) -> dict[str, str]:
    """Return environment variables with a fallback commit identity, if the user has configured none."""
    if try_git(directory, "var", "GIT_COMMITTER_IDENT") and try_git(directory, "var", "GIT_AUTHOR_IDENT"):
        return {}
    fallback = {"NAME": "Superchat", "EMAIL": "superchat@localhost"}
    return {
        f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in fallback.items()
    }
