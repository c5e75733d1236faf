"""Collects an agent's output files. Only files in the turn's output directory are ever sent."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.utils.translation import gettext as _

from chat.models import Turn
from chat.runtime.masking import Masker
from chat.tickets.worktrees.git import is_in_repository
from chat.utils import limits
from chat.utils.storage import StoredFile, store_file

OUTPUT_ROOT = Path(".superchat", "outbox")


@dataclass
class CollectedFiles:
    files: list[StoredFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Tell the user which files were not sent, and why.
    processed_paths: list[Path] = field(default_factory=list)

    def clear(self) -> None:
        """Delete the processed files. Call this only after the reply has committed."""
        for path in self.processed_paths:
            path.unlink(missing_ok=True)


def get_output_directory(turn: Turn) -> Path:
    """Return a path relative to the workspace. A ticket has one per place, to isolate the places' files."""
    return OUTPUT_ROOT / (
        f"{turn.session_id}-{turn.message.place_id}" if turn.ticket_id else str(turn.session_id)
    )


def prepare_output_directory(workspace: Path, directory: Path) -> bool:
    """Returns whether `directory`, which is relative to `workspace`, holds files from an earlier turn."""
    _write_gitignore(workspace)
    directory = workspace / directory
    return Path(os.path.realpath(directory)) == directory and any(names for *_rest, names in directory.walk())


def _write_gitignore(workspace: Path) -> None:
    """Runs before the turn, so that the agent's own `git add` also ignores the output directory."""
    output_root = workspace / OUTPUT_ROOT
    in_repository = is_in_repository(workspace)
    with suppress(OSError):  # The file exists already, or the workspace is not writable.
        if in_repository and Path(os.path.realpath(output_root)) == output_root:
            output_root.mkdir(parents=True, exist_ok=True)
            with (output_root / ".gitignore").open("x") as file:
                file.write("*\n")


def collect_output_files(output_directory: Path, masker: Masker) -> CollectedFiles:
    output = CollectedFiles()
    if not output_directory.is_dir():
        return output
    if output_directory.resolve() != output_directory:
        output.notes.append(_("No file was sent: the output directory is a link."))
        return output
    for path in sorted(
        path for path in output_directory.rglob("*") if path.is_symlink() or not path.is_dir()
    ):
        if rejection_reason := _get_rejection_reason(path, len(output.files)):
            output.notes.append(
                _("%(name)s was not sent: %(reason)s") % {"name": path.name, "reason": rejection_reason}
            )
        else:
            output.files.append(store_file(masker.mask(path.name), masker.mask_bytes(path.read_bytes())))
        if not rejection_reason or path.is_symlink():
            output.processed_paths.append(path)
        else:
            # The rejected file may be the only copy, so move it instead of deleting it.
            unsent_path = output_directory.with_name(f"{output_directory.name}-unsent") / path.name
            unsent_path.parent.mkdir(exist_ok=True)
            path.replace(unsent_path)
    return output


def _get_rejection_reason(path: Path, file_count: int) -> str:
    file_stat = path.lstat()
    if not stat.S_ISREG(file_stat.st_mode) or file_stat.st_nlink > 1 or path.resolve() != path:
        return _("it is a link, and not a file of its own.")
    if file_stat.st_size > limits.MAX_FILE_BYTES:
        return _("it is larger than %d MiB.") % (limits.MAX_FILE_BYTES // 2**20)
    if file_count >= limits.MAX_FILES:
        return _("a message can have at most %d files.") % limits.MAX_FILES
    return ""
