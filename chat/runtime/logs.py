import logging

from django.apps import apps

lazy from chat.runtime.masking import get_in_memory_masker


class MaskingFormatter(logging.Formatter):
    """Masks secrets in log lines, because a library's exception can include its arguments."""

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        if not apps.ready:  # Logging is configured before the models are loaded.
            return line
        return get_in_memory_masker().mask(line)
