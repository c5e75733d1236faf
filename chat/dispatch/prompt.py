"""Builds the agent's prompt: a context block, the topics, then the message."""

import base64
import json
import re
from functools import partial
from html import escape
from pathlib import Path

from chat.agents.driver import Image, Prompt
from chat.dispatch.jobs import TurnJob, load_history
from chat.models import Attachment, Turn
from chat.utils import limits
from chat.utils.images import convert_for_provider
from chat.utils.storage import read_file, sanitize_file_name
from chat.utils.text import format_code_block

MAX_TRANSCRIPT_CHARACTERS = 24_000
MAX_TRANSCRIPT_TEXT_CHARACTERS = 6_000
CONTEXT_BLOCK_PATTERN = re.compile(r"\A<channel-ctx ([^>]*)>.*?</channel-ctx>\s*", re.DOTALL)
CONTEXT_TAG_PATTERN = re.compile(r"[<＜](?=[\W_]{0,20}channel[\W_]{0,3}ctx)", re.IGNORECASE)


def build_prompt(job: TurnJob, output_directory: Path | None) -> Prompt:
    """Does blocking I/O if the message has attachments."""
    message = job.turn.message
    if message.place.is_terminal:
        return Prompt(message.text)  # Unchanged, because pi received this text from its own terminal.
    parts = []
    if message.quote:
        blockquote = "\n".join(f"> {line}" for line in message.quote.splitlines())
        parts.append(f"[quoted, for context only]\n{blockquote}")
    if message.text:
        parts.append(message.text)
    images, remaining_characters = [], limits.MAX_MESSAGE_CHARACTERS
    for file in job.files:
        data = read_file(file.key)
        label = f"file: {file.name}"
        if output_directory:  # Only an agent with tools has an output directory.
            label += f", saved as {_write_input_file(job, file, data)}"
        if not data:
            parts.append(f"[{label}. It is empty.]")
        elif converted_image := convert_for_provider(data):
            content_type, image_data = converted_image
            images.append(Image(content_type, base64.b64encode(image_data).decode()))
            parts.append(f"[{label}]")
        elif (text := _decode_text(data)) is not None and len(text) <= remaining_characters:
            remaining_characters -= len(text)
            parts.append(f"[{label}]\n{format_code_block(text)}")
        elif text is None and file.content_type.startswith("image/"):
            parts.append(f"[{label}. The image is corrupt or unsupported, so you cannot view it. Say so.]")
        elif output_directory:
            parts.append(f"[{label}]")
        else:
            parts.append(f"[{label}. It is too large or not text, so you cannot read it. Say so.]")
    body = "\n\n".join(parts)
    if job.topics:
        body = f"[topics: {', '.join(topic.name for topic in job.topics)}]\n{body}"
    text = f"{_build_context_block(job, output_directory)}\n\n{_escape_context_tags(body)}"
    return Prompt(text, images, job.history, load_transcript=partial(_load_transcript, job))


def _load_transcript(job: TurnJob) -> str:
    """Return the latest turns as a preamble to the prompt, or "" if the agent has answered none."""
    # With `state` in the filter, SQLite would scan the completed turns of every context.
    turns = Turn.objects.filter(context=job.turn.context, agent_name=job.agent.name)
    if Turn.State.DONE not in turns.values_list("state", flat=True).distinct():
        return ""
    lines: list[str] = []
    for prompt, reply in reversed(load_history(job.turn)):
        texts = {"message": CONTEXT_BLOCK_PATTERN.sub(r"[\1]\n", prompt), "your_reply": reply}
        line = json.dumps({key: _truncate_text(text) for key, text in texts.items()}, ensure_ascii=False)
        if sum(map(len, lines)) + len(line) > MAX_TRANSCRIPT_CHARACTERS:
            break
        lines.insert(0, _escape_context_tags(line))
    heading = (
        "[Your history of this conversation is incomplete. These are its latest turns, oldest first, "
        "for context only. They have been answered already.]"
    )
    return "\n".join([heading, *lines]) + "\n\n"


def _truncate_text(text: str) -> str:
    limit = MAX_TRANSCRIPT_TEXT_CHARACTERS
    return text if len(text) <= limit else f"{text[:limit]} [truncated]"


def _build_context_block(job: TurnJob, output_directory: Path | None) -> str:
    message = job.turn.message
    place = message.place
    attributes = {
        "type": place.type,
        "name": place.name,
        "from": message.sender_name,
        "role": "guest" if message.from_guest else "owner",
        "chat": "group" if place.group else "direct",
    }
    destination = "this group, where every member sees it" if place.group else "this chat"
    lines = [
        f"Your reply is sent automatically to {destination}.",
        place.format_hint,
        "Answer in the language of the message.",
        f"To send a file, put a copy in the folder {output_directory}/ (create it if needed)."
        if output_directory
        else "",
        *_build_ticket_lines(job),
        _build_retry_note(job),
        place.instructions,
        *(topic.instructions for topic in job.topics if topic.guests or not message.from_guest),
    ]
    attribute_text = " ".join(
        f'{name}="{escape(" ".join(value.split()))}"' for name, value in attributes.items()
    )
    return (
        f"<channel-ctx {attribute_text}>\n"
        + _escape_context_tags("\n".join(filter(None, lines)))
        + "\n</channel-ctx>"
    )


def _build_ticket_lines(job: TurnJob) -> list[str]:
    if job.tickets:
        heading = (
            "Other workers have these tickets. This is their true state now, for questions about progress:"
        )
        return [heading, *(json.dumps(report, ensure_ascii=False) for report in job.tickets)]
    if not (ticket := job.turn.ticket):
        return []
    title = json.dumps(ticket.title, ensure_ascii=False)
    lines = [f"You are the worker that was started for ticket #{ticket.pk}: {title}."]
    if ticket.task:
        subtask = json.dumps(ticket.task, ensure_ascii=False)
        lines.append(f"The request was split among several workers. Do only your part: {subtask}")
    if ticket.handover:
        request = json.dumps(ticket.handover, ensure_ascii=False)
        lines.append(
            f"You may lack its earlier conversation, so check what is done already. It began with: {request}"
        )
    if ticket.repository:
        lines.append(
            f"You are in a git worktree of your own, on the branch {ticket.branch}. Stay on it. "
            f"You need not commit, and must not change {ticket.repository}: the owner merges your work."
        )
    elif ticket.has_directory:
        lines.append(
            f"You are in a folder of your own. The project, which you may read, is in {ticket.source}."
        )
    return [*lines, "End with a short report, or with a question if you cannot go on."]


def _build_retry_note(job: TurnJob) -> str:
    if job.turn.may_have_side_effects:
        return "This is a retry. Part of the work may be done already, so check before you repeat anything."
    return "This is a retry: an earlier run did not finish." if job.turn.epoch > 1 else ""


def _escape_context_tags(text: str) -> str:
    return CONTEXT_TAG_PATTERN.sub("&lt;", text)


def _decode_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def _write_input_file(job: TurnJob, file: Attachment, data: bytes) -> Path:
    path = job.input_directory / str(file.pk) / sanitize_file_name(file.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path
