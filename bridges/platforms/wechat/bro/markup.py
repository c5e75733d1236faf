"""Preserves exact text through the daemon, which reformats anything that resembles Markdown.

The reformatting cannot be disabled or escaped: code becomes look-alike letters, paired asterisks are
removed, and some fences start a renderer. An affected part is therefore sent twice: with substitute
characters for reading, then as a file for copying.
"""

import re
from collections.abc import Sequence

from django.utils.translation import gettext as _

from bridges.platforms.wechat.render import render_markdown
from bridges.rendering import PlainTextRenderer

_NO_BREAK_SPACE = "\u00a0"
_NUMBERED_LINE_PATTERN = re.compile(r"^[0-9]+\. .+", re.MULTILINE)
# Patterns that the daemon reformats, with same-length substitutes for the characters that trigger it.
_MARKUP_SUBSTITUTIONS = [
    (re.compile(pattern, re.MULTILINE), str.maketrans(characters, substitutes))
    for pattern, characters, substitutes in [
        (r"`[\s\S]*`", "`", "ˋ"),
        (r"\*.+\*", "*", "∗"),
        (r"~~.+~~", "~", "∼"),
        (r"^(?:#{1,3}|[-*>]|[0-9]+\.) (?=.)", " ", _NO_BREAK_SPACE),
        (r"^-{3,}$", "-", "─"),
        (r'@"(?=[^"]+")', "@", "＠"),
        # The Web WeChat page interprets its input as HTML.
        (r"<[^>]*>|&#?[0-9A-Za-z]+;", "<>&", "＜＞＆"),
    ]
]


def escape_markup(text: str) -> str:
    for pattern, translation_table in _MARKUP_SUBSTITUTIONS:
        for match in pattern.finditer(text):
            text = text[: match.start()] + match[0].translate(translation_table) + text[match.end() :]
    return text


def is_markup_free(text: str) -> bool:
    return escape_markup(text) == text


def render_for_daemon(markdown: str, tags: Sequence[str]) -> list[str]:
    """Render `markdown`. `BroTransport.send` sends each part that still contains markup as a file."""
    code = "\n".join(block.text for block in PlainTextRenderer().render_blocks(markdown) if block.is_verbatim)

    def escape_list_item(line: re.Match[str]) -> str:
        return line[0] if line[0] in code else line[0].replace(" ", _NO_BREAK_SPACE, 1)

    parts = []
    for rendered_part in render_markdown(markdown, tags):
        part = _NUMBERED_LINE_PATTERN.sub(escape_list_item, rendered_part)
        if is_markup_free(part):
            parts.append(part)
        else:
            notice = _("(Some symbols above are stand-ins. Copy from the file that follows.)")
            parts += [f"{escape_markup(part)}\n\n{notice}", rendered_part]
    return parts
