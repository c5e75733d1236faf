"""The backup's format: a gzipped tar of the home, with a manifest first."""

import gzip
import io
import json
import os
import shutil
import stat
import tarfile
import time
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO

from django.utils.translation import gettext as _

from chat.utils.errors import InvalidRequestError
from superchat import __version__
from superchat.home.upgrades import BACKUP_DIRECTORY_NAME

MANIFEST_NAME = "superchat-backup.json"
FORMAT_VERSION = 1
DATABASE_NAME = "superchat.sqlite3"
KEY_FILE_NAME = "secret.key"
ENV_FILE_NAME = ".env"
EXCLUDED_DIRECTORIES = ("locks", BACKUP_DIRECTORY_NAME)  # Never in a backup, and never replaced by one.
MIN_SYMLINK_DEPTHS = {"workspace": 2, "tickets": 3}  # Symlinks are allowed only in project files.


def write_archive(output: IO[bytes], entries: Iterable[tuple[str, Path]]) -> None:
    """Each of `entries` is `(archive_name, source_path)`."""
    with tarfile.open(fileobj=output, mode="w:gz", compresslevel=3) as archive:
        manifest = json.dumps({"format": FORMAT_VERSION, "superchat": __version__}).encode()
        header = _build_header(MANIFEST_NAME, 0o600, time.time())
        header.size = len(manifest)
        archive.addfile(header, io.BytesIO(manifest))
        for name, path in entries:
            try:
                _add_member(archive, name, path)
            except FileNotFoundError:
                continue  # A running agent removed the file after it was listed.


def extract_archive(path: Path, directory: Path) -> None:
    """Extract into the empty `directory`, which the caller deletes after an error."""
    format_error = InvalidRequestError(_("It is not a Superchat backup."))
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            members = iter(archive)
            first_member = next(members, None)
            if not (first_member and first_member.name == MANIFEST_NAME and first_member.isfile()):
                raise format_error
            _check_format(archive.extractfile(first_member))
            for member in members:
                _extract_member(archive, member, directory.resolve())
            while stream.read(2**20):  # gzip's checksum comes last.
                pass
    except (gzip.BadGzipFile, tarfile.TarError, zlib.error, EOFError, ValueError) as error:
        raise InvalidRequestError(_("It is damaged, or is not a Superchat backup (%s).") % error) from error
    if not ((directory / DATABASE_NAME).is_file() and (directory / KEY_FILE_NAME).is_file()):
        raise format_error


def _build_header(name: str, mode: int, mtime: float) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name)
    header.mode, header.mtime = stat.S_IMODE(mode), int(mtime)
    return header


def _add_member(archive: tarfile.TarFile, name: str, path: Path) -> None:
    file_stat = path.lstat()
    header = _build_header(name, file_stat.st_mode, file_stat.st_mtime)
    if stat.S_ISDIR(file_stat.st_mode):
        header.type = tarfile.DIRTYPE
        archive.addfile(header)
    elif stat.S_ISLNK(file_stat.st_mode) and _is_symlink_allowed(PurePosixPath(name)):
        header.type, header.linkname = tarfile.SYMTYPE, str(path.readlink())
        archive.addfile(header)
    elif path.is_file():
        # A tar header precedes the content and has its size, so copy the file in case it is changing.
        with path.open("rb") as file, SpooledTemporaryFile(8 * 2**20) as file_copy:
            shutil.copyfileobj(file, file_copy)
            header.size = file_copy.tell()
            file_copy.seek(0)
            archive.addfile(header, file_copy)


def _check_format(manifest: IO[bytes] | None) -> None:
    match json.loads(manifest.read(2**16)) if manifest else None:
        case {"format": version} if version == FORMAT_VERSION:
            return
    raise InvalidRequestError(_("A newer Superchat made it. Upgrade, then restore it."))


def _is_symlink_allowed(name: PurePosixPath) -> bool:
    return name.parts[0] in MIN_SYMLINK_DEPTHS and len(name.parts) >= MIN_SYMLINK_DEPTHS[name.parts[0]]


def _extract_member(archive: tarfile.TarFile, member: tarfile.TarInfo, directory: Path) -> None:
    name = PurePosixPath(member.name)
    target = directory / name
    path_error = InvalidRequestError(_("It holds %r, which does not belong in a home.") % member.name)
    # The `realpath` check prevents writing through a symlink extracted earlier.
    if name.is_absolute() or ".." in name.parts or not name.parts or os.path.realpath(target) != str(target):
        raise path_error
    if name.parts[0].lower() in EXCLUDED_DIRECTORIES or (
        name.parts[0].startswith(DATABASE_NAME) and member.name != DATABASE_NAME
    ):
        raise path_error
    target.parent.mkdir(parents=True, exist_ok=True)
    if member.isdir():
        target.mkdir(exist_ok=True)
    elif member.issym() and _is_symlink_allowed(name):
        target.symlink_to(member.linkname)
    elif member.isfile() and (content := archive.extractfile(member)):
        with target.open("xb") as file:
            shutil.copyfileobj(content, file)
        target.chmod(0o600 if len(name.parts) == 1 else member.mode & 0o755 | 0o600)
        os.utime(target, (member.mtime, member.mtime))
    else:
        raise path_error
