"""Sending through a Discord webhook. The webhook's URL is a secret."""

from urllib.parse import parse_qsl

from bridges.platforms.discord.client import RestClient, parse_response
from bridges.platforms.discord.errors import build_webhook_error
from bridges.platforms.discord.payloads import Json, WebhookInfo, parse_posted_id
from bridges.transport import File, PermanentError

WEBHOOK_ADDRESS = "webhook"  # The address of the webhook's channel when no channel id is set.


class Webhook:
    def __init__(self, url: str) -> None:
        base_url, _, query = url.partition("?")
        self._client = RestClient(base_url, build_webhook_error)
        self._query = dict(parse_qsl(query))
        self._info: WebhookInfo | None = None

    async def get_info(self) -> WebhookInfo:
        """Return the webhook's metadata. Empty for a relay that accepts POST but does not implement GET."""
        if self._info is None:
            try:
                self._info = await self._client.get("", WebhookInfo.parse)
            except PermanentError:
                self._info = WebhookInfo()
        return self._info

    async def get_channel_id(self) -> str:
        """Return the id of the channel or thread that the webhook posts in, or "" if unknown."""
        return self._query.get("thread_id") or (await self.get_info()).channel_id

    async def create_message(self, body: Json, file: File | None, thread_id: str = "") -> str:
        # Without `wait`, Discord reports success even for a message that it did not save.
        query = {**self._query, "wait": "true", **({"thread_id": thread_id} if thread_id else {})}
        response = await self._client.request("POST", "", body, file, params=query)
        return parse_response(response, parse_posted_id) if response.content else ""

    def close(self) -> None:
        self._client.close()
