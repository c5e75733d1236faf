"""Downloads the files of an allowed sender's message, before the transaction that stores it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from django.core.files.storage import default_storage
from django.utils.translation import gettext as _

from bridges.actions.inbound import Downloads
from bridges.delivery.retries import MAX_RETRY_SECONDS, get_retry_delay
from bridges.transport import FileTooLargeError, PermanentError, RemoteFile, TransientError
from chat.models import Attachment
from chat.runtime.actions import action
from chat.runtime.executors import run_in_database_thread, run_in_read_pool
from chat.runtime.storage_errors import describe_storage_error, is_storage_error
from chat.runtime.supervisor import run_with_retry
from chat.utils import limits
from chat.utils.storage import StoredFile, store_file
from chat.utils.text import collapse_whitespace, format_code_span

MAX_DOWNLOAD_ATTEMPTS = 3


@asynccontextmanager
async def download_files(remote_files: Sequence[RemoteFile]) -> AsyncIterator[Downloads]:
    """Download and store `remote_files`. On exit, delete the files that no `Attachment` references."""
    files: list[StoredFile] = []
    notices: list[str] = []
    try:
        for remote_file in remote_files:
            try:
                files.append(await _store_download(remote_file.name, await _fetch_file(remote_file)))
            except (PermanentError, TransientError) as error:
                params = {
                    "name": format_code_span(collapse_whitespace(remote_file.name)[:200]),
                    "reason": error,
                }
                notices.append(_("The file %(name)s did not reach the agent. %(reason)s") % params)
        yield Downloads(files, notices)
    finally:
        # Run on the database thread, so that the cleanup is ordered after any commit in progress.
        await asyncio.shield(run_in_database_thread(_delete_unattached_files, files))


async def _fetch_file(remote_file: RemoteFile) -> bytes:
    """Make at most `MAX_DOWNLOAD_ATTEMPTS` attempts, because this download blocks later messages."""
    if (remote_file.size or 0) > limits.MAX_FILE_BYTES:
        raise FileTooLargeError(limits.MAX_FILE_BYTES)
    for failure_count in range(MAX_DOWNLOAD_ATTEMPTS - 1):
        try:
            return await remote_file.fetch(limits.MAX_FILE_BYTES)
        except TransientError as error:
            await asyncio.sleep(min(get_retry_delay(error, failure_count), MAX_RETRY_SECONDS))
    return await remote_file.fetch(limits.MAX_FILE_BYTES)


async def _store_download(name: str, data: bytes) -> StoredFile:
    """Store `data`. On `OSError`, wait until the database is writable and retry once.

    A second storage error is permanent, so that one oversized file does not block the channel.
    """
    with suppress(OSError):
        return await run_in_read_pool(store_file, name, data)
    await run_with_retry(_probe_database_write)
    try:
        return await run_in_read_pool(store_file, name, data)
    except OSError as error:
        if is_storage_error(error):
            raise PermanentError(describe_storage_error(error)) from error
        raise


@action
def _probe_database_write() -> None:
    """Test that the database is writable. The body is empty because `@action` writes a change counter."""


def _delete_unattached_files(files: Sequence[StoredFile]) -> None:
    for file in files:
        if not Attachment.objects.filter(key=file.key).exists():
            default_storage.delete(file.key)
