"""Formats a model provider's errors and stop reasons for display."""

import json
import re

from django.utils.translation import gettext as _

MESSAGE_KEYS = ("message", "error", "detail")
# Errors that do not depend on the input. superchat_recovery.ts has the same pattern.
UNRELATED_ERROR_PATTERN = re.compile(
    r"\b(401|402|408|429|502|503|504|529)\b|connection|timed? ?out|rate.?limit|overloaded", re.IGNORECASE
)


def describe_length_limit() -> str:
    return _("The model reached its length limit.")


def describe_abnormal_stop(field: str, value: str) -> str:
    """`field` is the protocol's name for the stop reason. An empty `value` means that none was sent."""
    if not value:
        return _("The reply ended without a %s, so it may be incomplete.") % field
    return _("The reply ended early (%(field)s: %(value)s).") % {"field": field, "value": value}


def describe_history_loss() -> str:
    return _("The agent could not restore this conversation's history, so it has only the latest messages.")


def format_provider_error(cause: str) -> str:
    """Replace the JSON body in `cause` with its message, if it has one."""
    if (start := cause.find("{")) < 0:
        return cause
    try:
        body, end = json.JSONDecoder().raw_decode(cause, start)
        message = _extract_error_message(body)
    except ValueError, RecursionError:
        return cause
    return cause[:start] + message + cause[end:] if message else cause


def _extract_error_message(body: object) -> str:
    if isinstance(body, dict):
        return next(filter(None, (_extract_error_message(body.get(key)) for key in MESSAGE_KEYS)), "")
    # A gateway nests the provider's JSON body in a string of its own body.
    return format_provider_error(body.strip()) if isinstance(body, str) else ""
