"""The attempt limit and timeout of a QR login."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from django.utils.translation import gettext as _

from bridges.transport import TransientError

MAX_QR_CODES = 3
LOGIN_TIMEOUT_SECONDS = 480.0


async def wait_for_confirmation[Confirmation](
    attempt_login: Callable[[], Awaitable[Confirmation]],
) -> Confirmation:
    """Return the first truthy result of `attempt_login`, which shows and polls one QR code per call."""
    with suppress(TimeoutError):
        async with asyncio.timeout(LOGIN_TIMEOUT_SECONDS):
            for _attempt in range(MAX_QR_CODES):
                if confirmation := await attempt_login():
                    return confirmation
    raise TransientError(_("The QR code expired before the login was confirmed. Start the login again."))
