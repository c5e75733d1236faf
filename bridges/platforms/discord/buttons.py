"""Approval buttons. Each button's `custom_id` is a control that the user could also type."""

import asyncio
import logging
import re
from contextlib import closing

from django.conf import settings
from django.utils.translation import gettext as _

from bridges.platforms.discord.client import RestClient
from bridges.platforms.discord.errors import build_bot_error
from bridges.platforms.discord.inbound import build_conversation
from bridges.platforms.discord.payloads import ButtonClick, DiscordChannel, Json
from bridges.transport import Inbound, ReceiveStatus, TransportContext, TransportError

logger = logging.getLogger(__name__)

_CONTROL_PATTERN = re.compile(r"(allow|allow all|deny) \d+")
_ACTION_ROW_TYPE, _BUTTON_TYPE = 1, 2
_SECONDARY_STYLE, _SUCCESS_STYLE, _DANGER_STYLE = 2, 3, 4
_DEFERRED_UPDATE_TYPE = 6
_EPHEMERAL_FLAG = 1 << 6


def build_approval_buttons(approval_number: int) -> list[Json]:
    choices = [
        (_("Allow"), "allow", _SUCCESS_STYLE),
        (_("Allow all"), "allow all", _SECONDARY_STYLE),
        (_("Deny"), "deny", _DANGER_STYLE),
    ]
    buttons = [
        {"type": _BUTTON_TYPE, "style": style, "label": label, "custom_id": f"{control} {approval_number}"}
        for label, control, style in choices
    ]
    return [{"type": _ACTION_ROW_TYPE, "components": buttons}]


def is_approval(click: ButtonClick) -> bool:
    return bool(_CONTROL_PATTERN.fullmatch(click.custom_id))


class ClickResponder:
    """Responds to one click. Uses a separate client, because the bot's rate limits do not apply."""

    def __init__(self, click: ButtonClick) -> None:
        self._click = click
        self._client = RestClient(settings.DISCORD_API_URL, build_bot_error)
        # Acknowledge immediately: a lookup or a busy database could exceed Discord's 3-second timeout.
        path = f"/interactions/{click.id}/{click.token}/callback"
        self._acknowledgement = asyncio.create_task(
            self._try_request("POST", path, {"type": _DEFERRED_UPDATE_TYPE})
        )

    async def forward_click(self, channel: DiscordChannel, context: TransportContext) -> None:
        click, user = self._click, self._click.user
        conversation = build_conversation(channel, user)
        receive_status = await context.receive(
            Inbound(
                click.id,
                conversation,
                user.id,
                user.name,
                click.custom_id,
                quoted_id=click.message_id,
                is_button_click=True,
            )
        )
        if not await self._acknowledgement:
            return
        path = f"/webhooks/{click.application_id}/{click.token}"
        if receive_status is ReceiveStatus.REFUSED:
            text = _("Only the owner or an approver can answer this.")
            body = {"content": text, "flags": _EPHEMERAL_FLAG, "allowed_mentions": {"parse": []}}
            await self._try_request("POST", path, body)
        elif receive_status is ReceiveStatus.ACCEPTED:
            body = {"components": [], "allowed_mentions": {"parse": []}}
            await self._try_request("PATCH", f"{path}/messages/@original", body)

    async def _try_request(self, method: str, path: str, body: Json) -> bool:
        try:
            await self._client.request(method, path, body)
        except TransportError as error:
            logger.info("Could not answer a Discord button: %s", error)
            return False
        return True

    async def aclose(self) -> None:
        with closing(self._client):
            await self._acknowledgement
