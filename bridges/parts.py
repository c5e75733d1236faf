"""Turning a message into the parts that a channel sends."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from django.utils.text import Truncator
from django.utils.translation import gettext as _

from bridges.models import Channel
from bridges.transport import File, PermanentError, Transport
from chat.markdown import MAX_INLINE_RENDER_CHARACTERS, parse_markdown
from chat.models import Message, Step
from chat.utils.storage import detect_content_type, read_file
from chat.utils.text import escape_markdown, format_code_span

LONG_REPLY_FILE_NAME = "reply.md"
MAX_RENDERED_CHARACTERS = 100_000  # Longer text is sent as a file without being rendered.
MAX_ARGUMENT_CHARACTERS = 300
MAX_RESULT_CHARACTERS = 200
# A chat client drops or hides control characters.
_INVISIBLE_CHARACTER_PATTERN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]"
)


@dataclass(frozen=True)
class Part:
    """A text message, a file whose content is `text`, or the attachment stored under `key`."""

    text: str = ""
    file_name: str = ""
    key: str = ""

    def read_content(self) -> str | File:
        if not self.file_name:
            return self.text
        try:
            data = read_file(self.key) if self.key else self.text.encode()
        except OSError:
            raise PermanentError(_("The file %s is no longer in storage.") % self.file_name) from None
        return File(self.file_name, detect_content_type(self.file_name, data), data)


def can_compose_inline(channel: Channel, message: Message) -> bool:
    return len(message.text) < MAX_INLINE_RENDER_CHARACTERS and not channel.forward_tool_calls


def compose_parts(
    channel: Channel, transport: Transport, message: Message, max_text_parts: int
) -> list[Part]:
    """Split `message` into parts. Blocks. Text over `max_text_parts` is sent as an excerpt and a file.

    An approval request whose code cannot be rendered exactly is also sent that way. Raises `PermanentError`
    if the file of an approval request is too large.
    """
    tags = [topic.name for topic in message.get_topics()] if message.role == Message.Role.AGENT else []
    label = _("(Answered on a retry.)") + "\n\n" if message.kind == Message.Kind.RETRY else ""
    answer = label + message.text
    tool_call_lines = _format_tool_calls(message) if channel.forward_tool_calls else []
    full_text = _prepend_tool_calls(list(map(escape_markdown, tool_call_lines)), r"\---", answer)
    is_approval = message.kind == Message.Kind.APPROVAL
    if (
        len(full_text) <= MAX_RENDERED_CHARACTERS
        and len(texts := transport.render(full_text, tags)) <= max_text_parts
        and (not is_approval or _is_code_exact(full_text, texts))
    ):
        parts = list(map(Part, texts))
    else:
        parts = _build_excerpt_and_file(
            transport, message, answer, tags, _prepend_tool_calls(tool_call_lines, "---", answer)
        )
    if message.has_files:
        parts += [Part(file_name=file.name, key=file.key) for file in message.files.all()]
    parts = _replace_oversized_files(channel, transport, message, parts)
    return parts or list(map(Part, transport.render(_("The agent finished without a reply."), tags)))


def _is_code_exact(markdown: str, texts: list[str]) -> bool:
    """Whether every line of code in `markdown` is a whole, unchanged line of one of the rendered `texts`."""
    if _INVISIBLE_CHARACTER_PATTERN.search(markdown):
        return False
    rendered_lines = {"", *(line for text in texts for line in text.split("\n"))}
    blocks = [block.text or "" for block in parse_markdown(markdown).iter("pre")]
    # A chat client may end a block at any three backticks, however long its fence is.
    return all("```" not in code and rendered_lines.issuperset(code.split("\n")) for code in blocks)


def _build_excerpt_and_file(
    transport: Transport, message: Message, answer: str, tags: list[str], full_text: str
) -> list[Part]:
    # Render only the head of the text, so that the excerpt is short on every platform.
    head = answer[:1000]
    if len(answer) > len(head):
        head = head[: line_end if (line_end := head.rfind("\n", len(head) // 2)) > 0 else None] + "\n…"
    notice = _("The whole text is in the file %s.") % LONG_REPLY_FILE_NAME
    excerpt_texts = transport.render(f"{notice}\n\n{head}", tags)[:1]
    parts = [*map(Part, excerpt_texts), Part(full_text, LONG_REPLY_FILE_NAME)]
    if message.kind == Message.Kind.APPROVAL:  # Repeat the last paragraph, which lists the valid answers.
        parts += map(Part, transport.render(answer.rpartition("\n\n")[2], []))
    return parts


def _replace_oversized_files(
    channel: Channel, transport: Transport, message: Message, parts: list[Part]
) -> list[Part]:
    sizes_by_key = dict(message.files.values_list("key", "size")) if message.has_files else {}
    sendable_parts = []
    for part in parts:
        if (
            part.file_name
            and sizes_by_key.get(part.key, len(part.text.encode())) > channel.spec.max_file_bytes
        ):
            if message.kind == Message.Kind.APPROVAL:
                raise PermanentError(_("It is too large for this chat."))
            notice = _("The file %(name)s is over this chat's limit of %(limit)d MiB. It is in the panel.")
            params = {"name": format_code_span(part.file_name), "limit": channel.spec.max_file_bytes // 2**20}
            sendable_parts += list(map(Part, transport.render(notice % params, [])))
        else:
            sendable_parts.append(part)
    return sendable_parts


def _prepend_tool_calls(lines: list[str], separator: str, answer: str) -> str:
    return "\n\n".join(["\n".join(lines), separator, answer]) if lines else answer


def _format_tool_calls(message: Message) -> list[str]:
    lines = []
    for step in Step.objects.filter(turn__reply=message):
        arguments = step.arguments
        with suppress(ValueError):
            arguments = json.dumps(json.loads(arguments), ensure_ascii=False, separators=(",", ":"))
        result = step.output or ("" if step.state == Step.State.DONE else step.state)
        lines.append(f"[tool: {step.tool}] {_truncate_to_line(arguments, MAX_ARGUMENT_CHARACTERS)}")
        lines.append(f"→ [result: {_truncate_to_line(result, MAX_RESULT_CHARACTERS)}]")
    return lines


def _truncate_to_line(text: str, max_characters: int) -> str:
    return Truncator(" ".join(text[: max_characters * 4].split())).chars(max_characters, "…")
