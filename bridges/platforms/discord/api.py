"""The Discord REST calls that a bot makes, with caches for its user and channels."""

import time
from collections.abc import AsyncIterator
from urllib.parse import quote

from django.conf import settings

from bridges.platforms.discord.client import RestClient, parse_response
from bridges.platforms.discord.errors import build_bot_error
from bridges.platforms.discord.payloads import (
    Application,
    DiscordChannel,
    DiscordMessage,
    DiscordRole,
    DiscordUser,
    GatewayInfo,
    Json,
    build_snowflake,
    parse_member_roles,
    parse_posted_id,
    parse_threads,
)
from bridges.transport import File, PermanentError

PAGE_SIZE = 100


class DiscordApi:
    def __init__(self, token: str) -> None:
        self._client = RestClient(settings.DISCORD_API_URL, build_bot_error, token)
        self._current_user: DiscordUser | None = None
        self._channels: dict[str, DiscordChannel] = {}
        self._dm_channels: dict[str, DiscordChannel | None] = {}

    def get_snowflake(self, time_ns: int | None = None) -> int:
        """Return the snowflake for the local time `time_ns` (default: now), corrected for clock offset."""
        return build_snowflake((time_ns or time.time_ns()) + self._client.clock_offset_ns)

    async def get_current_user(self) -> DiscordUser:
        self._current_user = self._current_user or await self._client.get("/users/@me", DiscordUser.parse)
        return self._current_user

    async def get_application(self) -> Application:
        return await self._client.get("/applications/@me", Application.parse)

    async def get_gateway(self) -> GatewayInfo:
        return await self._client.get("/gateway/bot", GatewayInfo.parse)

    async def get_roles(self, guild_id: str) -> list[DiscordRole]:
        return await self._client.get(
            f"/guilds/{guild_id}/roles", lambda roles: [*map(DiscordRole.parse, roles)]
        )

    async def get_bot_role_ids(self, guild_id: str) -> frozenset[str]:
        bot_user = await self.get_current_user()
        return await self._client.get(f"/guilds/{guild_id}/members/{bot_user.id}", parse_member_roles)

    async def get_channel(self, channel_id: str, *, bypass_cache: bool = False) -> DiscordChannel:
        if bypass_cache or channel_id not in self._channels:
            self._channels[channel_id] = await self._client.get(
                f"/channels/{channel_id}", DiscordChannel.parse
            )
        return self._channels[channel_id]

    async def open_dm(self, user_id: str) -> DiscordChannel | None:
        """Return the DM channel, or None if `user_id` does not exist: sender ids can be entered manually."""
        if user_id not in self._dm_channels:
            try:
                response = await self._client.request(
                    "POST", "/users/@me/channels", {"recipient_id": user_id}
                )
                self._dm_channels[user_id] = parse_response(response, DiscordChannel.parse)
            except PermanentError:
                self._dm_channels[user_id] = None
        return self._dm_channels[user_id]

    async def list_active_threads(self, parent: DiscordChannel) -> list[DiscordChannel]:
        threads = await self._client.get(f"/guilds/{parent.guild_id}/threads/active", parse_threads)
        self._channels |= {thread.id: thread for thread in threads}
        return [thread for thread in threads if thread.parent_id == parent.id]

    async def list_archived_threads(self, parent: DiscordChannel) -> list[DiscordChannel]:
        """Return the `PAGE_SIZE` most recently archived public threads of `parent`."""
        path = f"/channels/{parent.id}/threads/archived/public"
        return await self._client.get(path, parse_threads, limit=PAGE_SIZE)

    async def get_message(self, channel_id: str, message_id: str) -> DiscordMessage:
        return await self._client.get(f"/channels/{channel_id}/messages/{message_id}", DiscordMessage.parse)

    async def list_messages(self, channel_id: str, **query: int) -> list[DiscordMessage]:
        """Return one page of messages, oldest first. Without `after` in `query`, return the latest page."""
        path = f"/channels/{channel_id}/messages"
        page = await self._client.get(
            path, lambda page: [*map(DiscordMessage.parse, page)], limit=PAGE_SIZE, **query
        )
        return sorted(page, key=lambda message: message.id)

    async def iterate_message_pages(self, channel_id: str, after: int) -> AsyncIterator[list[DiscordMessage]]:
        while page := await self.list_messages(channel_id, after=after):
            yield page
            if len(page) < PAGE_SIZE:
                return
            after = page[-1].id

    async def create_message(self, channel_id: str, body: Json, file: File | None = None) -> str:
        response = await self._client.request("POST", f"/channels/{channel_id}/messages", body, file)
        return parse_response(response, parse_posted_id)

    async def edit_message(self, channel_id: str, message_id: str, body: Json) -> None:
        await self._client.request("PATCH", f"/channels/{channel_id}/messages/{message_id}", body)

    async def delete_message(self, channel_id: str, message_id: str) -> None:
        await self._client.request("DELETE", f"/channels/{channel_id}/messages/{message_id}")

    async def set_reaction(self, channel_id: str, message_id: str, emoji: str, *, is_present: bool) -> None:
        path = f"/channels/{channel_id}/messages/{message_id}/reactions/{quote(emoji)}/@me"
        await self._client.request("PUT" if is_present else "DELETE", path)

    async def start_thread(self, channel_id: str, message_id: str, name: str) -> None:
        """Start a thread on the message. Discord uses `message_id` as the thread's id."""
        path = f"/channels/{channel_id}/messages/{message_id}/threads"
        await self._client.request("POST", path, {"name": name})

    async def show_typing(self, channel_id: str) -> None:
        await self._client.request("POST", f"/channels/{channel_id}/typing")

    def close(self) -> None:
        self._client.close()
