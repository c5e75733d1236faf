"""Code blocks as HTML with Pygments' token classes."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from html import escape

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import STANDARD_TYPES, Whitespace, _TokenType

# Some lexers take superlinear time on unusual input. Code that exceeds these limits is not highlighted.
MAX_BLOCK_CHARACTERS = 50_000
MAX_LINE_CHARACTERS = 1000
MAX_CPU_SECONDS_PER_REPLY = 1.0


class Highlighter:
    """Highlights the code blocks of one reply, within a shared CPU time budget."""

    def __init__(self) -> None:
        self._remaining_seconds = MAX_CPU_SECONDS_PER_REPLY

    def render_block(self, code: str, language: str) -> str:
        code += "\n"
        content = self._highlight_code(code, language.lower()) or escape(code, quote=False)
        return f'<div class="highlight"><pre><code>{content}</code></pre></div>'

    def _highlight_code(self, code: str, language: str) -> str | None:
        if not language or language not in _get_languages() or self._remaining_seconds <= 0:
            return None
        if len(code) > MAX_BLOCK_CHARACTERS or max(map(len, code.split("\n"))) > MAX_LINE_CHARACTERS:
            return None
        tokens = self._tokenize_code(code, _get_lexer_factory(language)())
        if "".join(text for _, text in tokens) != code:  # The lexer timed out, failed or altered the text.
            return None
        return "".join(_render_token(token_type, text) for token_type, text in tokens)

    def _tokenize_code(self, code: str, lexer: Lexer) -> list[tuple[_TokenType, str]]:
        """Return the tokens that `lexer` yields before it raises or the CPU time budget is spent."""
        deadline = time.thread_time() + self._remaining_seconds
        tokens = []
        with suppress(Exception):  # A bug in a lexer must only disable highlighting.
            for token in lexer.get_tokens(code):
                tokens.append(token)
                if time.thread_time() > deadline:
                    break
        self._remaining_seconds = deadline - time.thread_time()
        return tokens


@cache
def _get_languages() -> frozenset[str]:
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


@cache
def _get_lexer_factory(language: str) -> Callable[[], Lexer]:
    """Caches the slow lexer lookup. Some lexers are stateful, so each block gets a new instance."""
    return partial(type(get_lexer_by_name(language)), stripnl=False)


def _render_token(token_type: _TokenType, text: str) -> str:
    while token_type not in STANDARD_TYPES and token_type.parent is not None:
        token_type = token_type.parent
    css_class = "" if token_type is Whitespace else STANDARD_TYPES[token_type]
    text = escape(text, quote=False)
    return f'<span class="{css_class}">{text}</span>' if css_class else text
