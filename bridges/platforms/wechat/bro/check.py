"""The wechat-bro setup check: whether the daemon is reachable and signed in."""

import asyncio

from bridges.platforms.wechat.bro.daemon import connect_to_daemon
from bridges.platforms.wechat.bro.state import format_signed_out_error
from bridges.transport import Settings, SetupReport, TransportError

RESPONSE_TIMEOUT_SECONDS = 5.0


def check_setup(settings: Settings) -> SetupReport:
    try:
        return asyncio.run(_check_daemon(settings["wechat_daemon"]))
    except TransportError as error:
        return SetupReport(problems=[str(error)])


async def _check_daemon(url: str) -> SetupReport:
    async with connect_to_daemon(url) as daemon:
        status = await daemon.call("daemon-status", RESPONSE_TIMEOUT_SECONDS)
        if not status.get_bool("ok"):  # Older daemon versions have only the `status` command.
            status = await daemon.call("status", RESPONSE_TIMEOUT_SECONDS)
    is_signed_out = status.get_object("data").raw.get("loggedIn") is False
    return SetupReport("wechat-bro", problems=[format_signed_out_error()] if is_signed_out else [])
