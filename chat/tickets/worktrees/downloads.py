"""Listing and reading a ticket's output files, from its directory and its archive directories."""

import codecs
import hashlib
import os
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from django.urls import reverse

from chat.models import Ticket
from chat.runtime.executors import run_in_thread
from chat.runtime.masking import Masker
from chat.tickets.worktrees.directory import get_ticket_directory, list_archive_directories
from chat.tickets.worktrees.output import list_output, scan_files
from chat.tickets.worktrees.snapshots import WorktreeSnapshot

CHUNK_BYTES = 2**18


@dataclass(frozen=True)
class OutputFile:
    ticket: Ticket
    archive_directory: Path | None  # None for a file in the ticket's own directory.
    name: str
    size: int
    is_link: bool

    @property
    def root(self) -> Path:
        return self.archive_directory or get_ticket_directory(self.ticket)

    @property
    def id(self) -> str:
        """Requests identify a file by this hash, never by path, so they can access only listed files."""
        return hashlib.sha256(os.fsencode(f"{self.root.name}/{self.name}")).hexdigest()[:32]

    def build_url(self) -> str:
        return "" if self.is_link else f"{reverse('api:ticket-file')}?number={self.ticket.pk}&id={self.id}"

    def open(self) -> BinaryIO:
        """Raises `OSError` if any part of the path is a link, which a running worker can make at any time."""
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        for part in Path(self.name).parts:
            parent = descriptor
            try:
                descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            finally:
                os.close(parent)
        if _is_link(os.fstat(descriptor)):
            os.close(descriptor)
            raise FileNotFoundError(self.name)
        return os.fdopen(descriptor, "rb")


def list_output_files(ticket: Ticket, snapshot: WorktreeSnapshot | None) -> Iterator[OutputFile]:
    """Yield the files of the ticket's directory, then the archived files. Blocks."""
    if snapshot or not ticket.repository:
        for name in list_output(ticket, snapshot):
            with suppress(FileNotFoundError):  # A running worker removed it.
                file_stat = (get_ticket_directory(ticket) / name).lstat()
                yield OutputFile(ticket, None, name, file_stat.st_size, _is_link(file_stat))
    for archive_directory in list_archive_directories(ticket):
        for name, file_stat in scan_files(archive_directory, set()):
            yield OutputFile(ticket, archive_directory, name, file_stat.st_size, _is_link(file_stat))


def _is_link(file_stat: os.stat_result) -> bool:
    """A hard link, like a symbolic link, can expose any of the owner's files."""
    return not stat.S_ISREG(file_stat.st_mode) or file_stat.st_nlink > 1


async def stream_masked_file(file: BinaryIO, masker: Masker) -> AsyncIterator[bytes]:
    """Yield the bytes of `file` with secrets masked, in bounded memory, and close it."""
    decoder, pending_text = codecs.getincrementaldecoder("utf-8")("surrogateescape"), ""

    def read_chunk() -> bytes | None:
        nonlocal pending_text
        if not (chunk := file.read(CHUNK_BYTES)):
            return None
        masked_text, pending_text = masker.split(pending_text + decoder.decode(chunk))
        return masked_text.encode(errors="surrogateescape")

    with file:
        while (data := await run_in_thread(read_chunk)) is not None:
            yield data
    yield masker.mask(pending_text + decoder.decode(b"", final=True)).encode(errors="surrogateescape")
