"""File exchange with the daemon, which uses paths on the daemon's machine."""

import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from django.utils.translation import gettext as _

from bridges.platforms.wechat.bro.form import LOOPBACK_HOSTS
from bridges.platforms.wechat.content import check_size
from bridges.transport import File, PermanentError, RemoteFile
from chat.runtime.executors import run_in_thread


class MediaReader:
    """Reads the daemon's downloads: inside `data_directory` or, if it is None, any path of a local daemon."""

    def __init__(self, daemon_url: str, data_directory: Path | None) -> None:
        self._is_local = urlsplit(daemon_url).hostname in LOOPBACK_HOSTS
        self._data_directory = data_directory

    def build_remote_file(self, path: str) -> RemoteFile:
        async def fetch_file(max_bytes: int) -> bytes:
            return await run_in_thread(self._read_file, Path(path), max_bytes)

        return RemoteFile(Path(path).name, None, fetch_file)

    def _read_file(self, path: Path, max_bytes: int) -> bytes:
        try:
            if not self._can_read(path):
                raise PermanentError(
                    _("It is outside wechat-bro's data directory. Check that directory's setting.")
                )
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    return check_size(file.read(max_bytes + 1), max_bytes)
        except OSError, ValueError:
            pass
        raise PermanentError(
            _("wechat-bro's copy of it cannot be read. Run both as the same user on one machine.")
        )

    def _can_read(self, path: Path) -> bool:
        return (
            path.resolve().is_relative_to(self._data_directory.resolve())
            if self._data_directory
            else self._is_local
        )


@asynccontextmanager
async def write_temporary_file(file: File) -> AsyncIterator[str]:
    """Yield the path of a temporary copy of `file`, readable only by this OS user and deleted on exit."""
    extension = re.search(r"\.[A-Za-z0-9]{1,10}\Z", file.name)
    with tempfile.NamedTemporaryFile(
        prefix="superchat-", suffix=extension[0] if extension else ""
    ) as temporary_file:
        await run_in_thread(temporary_file.write, file.data)
        temporary_file.flush()
        yield temporary_file.name
