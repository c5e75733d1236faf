"""Selecting the files of a home directory for a backup."""

from collections.abc import Callable, Iterator
from pathlib import Path

from django.conf import settings

from chat.tickets.worktrees import backup
from chat.tickets.worktrees.output import is_cache_directory
from superchat.backups import attachments
from superchat.backups.archive import DATABASE_NAME, ENV_FILE_NAME, EXCLUDED_DIRECTORIES, KEY_FILE_NAME
from superchat.backups.tables import save_database
from superchat.home.upgrades import get_database_path

# Outside worktrees, a directory with one of these names is omitted if `is_cache_directory` confirms it.
CACHE_NAMES = {"node_modules", ".venv"}


def list_home_paths(home: Path) -> list[Path]:
    """Exclude the database. Include any other directory, so that new features are backed up by default."""
    return [
        path
        for path in sorted(home.iterdir())
        if path.name in (KEY_FILE_NAME, ENV_FILE_NAME)
        or (path.is_dir() and path.name not in EXCLUDED_DIRECTORIES)
    ]


def iter_backup_entries(
    temporary_directory: Path, output_path: Path, warn: Callable[[str], None]
) -> Iterator[tuple[str, Path]]:
    """Copy the database first: a file is written before its row, so every referenced file exists."""
    save_database(temporary_directory / DATABASE_NAME)
    yield DATABASE_NAME, temporary_directory / DATABASE_NAME
    (temporary_directory / KEY_FILE_NAME).touch(mode=0o600)
    (temporary_directory / KEY_FILE_NAME).write_text(settings.SECRET_KEY)  # It may come from the environment.
    yield KEY_FILE_NAME, temporary_directory / KEY_FILE_NAME
    excluded_paths = {output_path.resolve(), (settings.HOME / KEY_FILE_NAME).resolve()}
    if not settings.IS_CLUSTERED:
        excluded_paths |= {
            Path(f"{get_database_path().resolve()}{suffix}") for suffix in ("", "-wal", "-shm")
        }
    if attachments.is_storage_external():
        excluded_paths.add((settings.HOME / attachments.DIRECTORY_NAME).resolve())
        yield from attachments.download_files(temporary_directory)
    worktrees = set()
    for worktree_backup in backup.back_up_worktrees(temporary_directory, warn):
        worktrees.add(worktree_backup.directory)
        excluded_paths |= worktree_backup.ignored_paths
        if worktree_backup.bundle:
            yield f"tickets/{worktree_backup.bundle.name}", worktree_backup.bundle
            excluded_paths.add(worktree_backup.directory.with_name(worktree_backup.bundle.name))

    def walk_path(name: str, path: Path, is_in_worktree: bool) -> Iterator[tuple[str, Path]]:
        if (
            path in excluded_paths
            or path.match(".superchat-*.part")
            or (not is_in_worktree and _is_cache(path))
        ):
            return
        yield name, path
        if path.is_dir() and not path.is_symlink():
            for child in _list_children(path):
                yield from walk_path(f"{name}/{child.name}", child, is_in_worktree or path in worktrees)

    for home_path in list_home_paths(settings.HOME):
        yield from walk_path(home_path.name, home_path.resolve(), is_in_worktree=False)


def _is_cache(path: Path) -> bool:
    if path.name in CACHE_NAMES:
        return not path.is_symlink() and path.is_dir() and is_cache_directory(path)
    return path.match("__pycache__/*.pyc")


def _list_children(directory: Path) -> list[Path]:
    try:
        return sorted(directory.iterdir())
    except FileNotFoundError:
        return []
