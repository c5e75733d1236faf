"""Receives the owner's message, which arrives over HTTP or the WebSocket."""

from collections.abc import Sequence

from django.core.files.storage import default_storage
from django.core.files.uploadedfile import UploadedFile
from django.utils.text import Truncator
from django.utils.translation import get_language
from pydantic import Field

from chat.api.lookups import TagReference, get_requested_message, get_tag_names, get_ticket
from chat.api.requests import Number, RequestSchema, Text
from chat.inbound.actions import IncomingMessage, find_duplicate_message, receive_message
from chat.models import Message, Place
from chat.stream.authors import Author
from chat.utils import limits
from chat.utils.errors import InvalidRequestError
from chat.utils.storage import StoredFile, store_file


class SendRequest(RequestSchema):
    text: Text
    tags: list[TagReference] = []
    client_id: Text = Field("", description="Becomes the message's id, which makes a retry safe.")
    topic: Text = Field("", description="Only selects the view that is returned.")
    reply_to: Text = ""
    ticket: Number | None = None


def receive_from_panel(
    params: SendRequest, author: Author, panel: Place, files: Sequence[StoredFile] = ()
) -> tuple[Message, bool]:
    """Return the stored message, and whether it is new."""
    try:
        replied_message, tag_names = get_requested_message(params.reply_to), get_tag_names(params.tags)
    except InvalidRequestError:
        # A resent message is a duplicate, even if its topic or replied message has since been deleted.
        if not find_duplicate_message(panel, params.client_id):
            raise
        replied_message, tag_names = None, []
    ticket_number = None if params.ticket is None else get_ticket(params.ticket).pk
    incoming = IncomingMessage(
        panel,
        author,
        params.text,
        tag_names,
        params.client_id,
        quote=Truncator(replied_message.text).chars(limits.MAX_QUOTE_CHARACTERS) if replied_message else "",
        replied_message=replied_message,
        ticket_number=ticket_number or (replied_message.ticket_id if replied_message else None),
        files=files,
        language=get_language(),
    )
    return receive_message(incoming)


def check_uploads(uploads: Sequence[UploadedFile[bytes]]) -> None:
    limits.check_file_count(len(uploads))
    if any((upload.size or 0) > limits.MAX_FILE_BYTES for upload in uploads):
        raise InvalidRequestError(limits.describe_file_size_limit())


def receive_with_uploads(
    params: SendRequest, author: Author, uploads: Sequence[UploadedFile[bytes]]
) -> tuple[Message, bool]:
    """Store `uploads` and the message. The files are deleted if the message is invalid or a duplicate."""
    files: list[StoredFile] = []
    is_new = False
    try:
        for upload in uploads:
            files.append(store_file(upload.name or "", upload.read()))
        message, is_new = receive_from_panel(params, author, Place.get_panel(), files)
    finally:
        for file in [] if is_new else files:
            default_storage.delete(file.key)
    return message, is_new
