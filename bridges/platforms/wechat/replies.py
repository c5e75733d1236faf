"""Maps Tencent's HTTP responses to `TransportError`s. Most failures have HTTP status 200."""

from collections.abc import Container, Iterator
from contextlib import contextmanager

import requests
from django.utils.translation import gettext as _

from bridges.platforms.wechat.payload import Payload
from bridges.transport import DeliveryBlockedError, PermanentError, TransientError, UploadError

INVALID_MESSAGE_STATUSES = (400, 413)
UNAVAILABLE_FILE_STATUSES = (400, 403, 404, 410)
FORBIDDEN_STATUSES = (403, 404, 405, 406, 414, 415, 422, 451, 501)
# Prevents a busy loop when a server answers long polls immediately.
EMPTY_POLL_DELAY_SECONDS = 0.5


class WeChatApiError(TransientError):
    """The response body contains an error code."""

    def __init__(self, code: int) -> None:
        super().__init__(_("WeChat refused the request (code %d). Trying again shortly.") % code, seconds=30)
        self.code = code


class ForbiddenRequestError(TransientError):
    """An HTTP status that may apply to this request only, such as a firewall rejecting its content."""

    def __init__(self, status: int) -> None:
        super().__init__(_("WeChat answered HTTP %d. Trying again shortly.") % status)
        self.code = status


@contextmanager
def block_delivery_on_api_error(quota_code: int | None = None) -> Iterator[None]:
    """Convert API errors to `DeliveryBlockedError`, because retrying appears to prolong WeChat's block.

    If `quota_code` is set, a `WeChatApiError` with any other code becomes a `PermanentError`.
    """
    try:
        yield
    except (WeChatApiError, ForbiddenRequestError) as error:
        if isinstance(error, WeChatApiError) and quota_code not in (None, error.code):
            raise PermanentError(_("WeChat turned it down (code %d).") % error.code) from None
        reason = _(
            "WeChat takes no more messages for now (code %d). Write anything in the chat to get the rest."
        )
        raise DeliveryBlockedError(reason % error.code) from None


@contextmanager
def raise_as_upload_error() -> Iterator[None]:
    """Convert `TransientError` to `UploadError`: upload endpoints can fail for days while text works."""
    try:
        yield
    except TransientError as error:
        raise UploadError(str(error), error.seconds) from error


def check_http_status(
    response: requests.Response, permanent_statuses: Container[int] = ()
) -> requests.Response:
    """Return `response` if its status is 200. A status in `permanent_statuses` raises `PermanentError`."""
    status = response.status_code
    if status in permanent_statuses:
        raise PermanentError(_("WeChat turned it down (HTTP %d).") % status)
    if status in FORBIDDEN_STATUSES:
        raise ForbiddenRequestError(status)
    if status != 200:
        retry_after = response.headers.get("Retry-After", "")
        reason = _("WeChat answered HTTP %d. Trying again shortly.") % status
        raise TransientError(reason, seconds=int(retry_after) if retry_after.isdecimal() else None)
    return response


def parse_json(response: requests.Response, permanent_statuses: Container[int] = ()) -> Payload:
    """Parse the body as UTF-8 JSON, regardless of the Content-Type header."""
    reply = Payload.parse(check_http_status(response, permanent_statuses).content)
    if reply is None:
        raise build_malformed_response_error()
    return reply


def build_malformed_response_error() -> TransientError:
    return TransientError(
        _("WeChat's answer made no sense. If this lasts, check for a proxy or a captive portal.")
    )


def is_poll_timeout(error: TransientError) -> bool:
    """Return whether `error` is a read timeout, which for a long poll means that there are no updates."""
    return isinstance(error.__cause__, requests.ReadTimeout)
