"""Selecting the language of Superchat's own messages."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from django.utils import translation


def override_language(code: str) -> AbstractContextManager[None]:
    """An empty `code` keeps the active language. Skips the switch if possible, since this is a hot path."""
    return nullcontext() if code in ("", translation.get_language()) else translation.override(code)


def bind_language[T](function: Callable[[], T]) -> Callable[[], T]:
    """Django's active language does not propagate to another thread, even in a copied context."""
    code = translation.get_language() or ""

    def call_with_language() -> T:
        with override_language(code):
            return function()

    return call_with_language
