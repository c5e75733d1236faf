"""Maps Discord's error responses to `TransportError`s that state the cause and the remedy."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import requests
from django.utils.translation import gettext as _

from bridges.transport import ConfigurationError, PermanentError, TransientError, TransportError
from chat.runtime.masking import Masker

# Discord bans an IP address that causes many 403 responses.
ACCESS_RETRY_SECONDS = 30


class MissingAccessError(TransientError):
    """The bot lacks access. Transient, because the owner can grant the permission."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, ACCESS_RETRY_SECONDS)


class ReplyForbiddenError(MissingAccessError):
    """The bot may not send a reply reference. The message can still be sent without one."""


class MissingPermissionError(MissingAccessError):
    """The bot can view the channel, but lacks the permission for this request."""


class UnknownResourceError(PermanentError):
    """The channel or message does not exist."""


class ThreadExistsError(PermanentError):
    """The message already has its thread."""


@dataclass(frozen=True)
class ErrorResponse:
    status: int
    code: int
    message: str
    retry_after: float | None
    is_global: bool

    @classmethod
    def parse(cls, response: requests.Response, masker: Masker) -> Self:
        body, retry_after = {}, None
        with suppress(ValueError, TypeError):  # Cloudflare answers in HTML.
            body = dict(response.json())
        with suppress(ValueError, KeyError):
            retry_after = float(body.get("retry_after") or response.headers["Retry-After"])
        is_global = bool(body.get("global") or response.headers.get("X-RateLimit-Global"))
        message = masker.mask(str(body.get("message", "")))[:200]
        return cls(response.status_code, body.get("code", 0), message, retry_after, is_global)


def build_invalid_token_error() -> ConfigurationError:
    return ConfigurationError(
        _(
            "Discord refuses the bot token. Reset it on the Bot page of the Developer Portal, "
            "and paste the new one into this channel."
        )
    )


def format_missing_intent_error() -> str:
    return _(
        "The bot may not read what people write. Turn on Message Content Intent on the Bot page "
        "of the Developer Portal, then save this channel again."
    )


def format_unknown_channel_error() -> str:
    return _("Discord has no channel with this id. Right-click the channel and choose Copy Channel ID.")


def build_bot_error(error_response: ErrorResponse) -> TransportError:
    if error_response.status == 401 or error_response.code in (40001, 50014):
        return build_invalid_token_error()
    return _build_error(error_response)


def build_webhook_error(error_response: ErrorResponse) -> TransportError:
    if error_response.status == 401 or (error_response.status == 404 and error_response.code != 10003):
        return ConfigurationError(
            _(
                "Discord does not know this webhook. Make a new one under Integrations in the "
                "channel's settings, and paste its URL here."
            )
        )
    return _build_error(error_response)


def _build_error(error_response: ErrorResponse) -> TransportError:
    match error_response.status, error_response.code:
        case (429, _) | (_, 20028 | 20029 | 40003 | 40062 | 130000):
            return build_rate_limit_error(error_response.retry_after)
        case _, 50001:
            return MissingAccessError(
                _("The bot cannot see the channel. Invite it to the server and give it View Channel there.")
            )
        case _, 50013:
            return MissingPermissionError(
                _(
                    "The bot lacks a permission in the channel. Give it Send Messages, "
                    "Send Messages in Threads and Attach Files there."
                )
            )
        case _, 160002:
            return ReplyForbiddenError(_("The bot needs Read Message History in the channel."))
        case _, 50007 | 50278:
            return PermanentError(
                _("This person must share a server with the bot and allow direct messages.")
            )
        case _, 160004:
            return ThreadExistsError(error_response.message)
        case _, 160005:
            return PermanentError(_("The thread is locked. Unlock it and try again."))
        case _, 40058:
            return PermanentError(_("A forum takes messages only inside its posts. Write to the bot in one."))
        case _, 200000 | 240000:
            return PermanentError(_("The server's AutoMod or link filter blocked the message."))
        case (413, _) | (_, 40005 | 50045):
            return PermanentError(_("The file is too large for Discord."))
        case 404, _:
            return UnknownResourceError(_("The channel or message no longer exists on Discord."))
        case 403, 0 | 40333:
            return MissingAccessError(_("Discord blocks requests from this network address for now."))
        case status, _ if status >= 500 or status == 408:
            return TransientError(
                _("Discord is having trouble (HTTP %d).") % status, error_response.retry_after
            )
    return PermanentError(
        _("Discord refused it: %(message)s (HTTP %(status)s, code %(code)s).") % vars(error_response)
    )


def build_rate_limit_error(retry_after: float | None) -> TransientError:
    return TransientError(_("Discord asks the bot to slow down."), retry_after)
