"""The fake Discord's test API: simulate user actions, inspect the results and inject failures."""

import re
import secrets
from functools import wraps
from pathlib import PurePath

from tests.fakes.discord import front
from tests.fakes.discord.gateway import FakeGateway
from tests.fakes.discord.guild_state import (
    BOT_ID,
    BOT_ROLE_ID,
    CHANNEL_ID,
    DM_CHANNEL_TYPE,
    GUILD_ID,
    SILENT_FLAG,
    THREAD_CHANNEL_TYPE,
    USER_ID,
    WEBHOOK_ID,
    GuildState,
)
from tests.fakes.discord.rest import RecordedClick
from tests.fakes.discord.traffic import POST_PATTERN, InjectedFailure, RateLimitBuckets
from tests.fakes.loopback import LoopbackServer


def on_server_loop(method):
    @wraps(method)
    def wrapper(self, *args, **kwargs):
        async def call_method():
            return method(self, *args, **kwargs)

        return self.call(call_method())

    return wrapper


class FakeDiscord(LoopbackServer):
    """One guild with one text channel, one bot and one webhook. `user_id` is alice, who owns the bot.

    with FakeDiscord() as discord:
        settings.DISCORD_API_URL = discord.api_url
        ...  # Start a channel with discord.token and discord.channel_id.
        discord.simulate_message("hello")
        wait_until(lambda: discord.get_texts() == ["Hello!"])
    """

    guild_id, channel_id, user_id = GUILD_ID, CHANNEL_ID, USER_ID
    bot_id, bot_role_id = BOT_ID, BOT_ROLE_ID

    def __init__(self):
        super().__init__()
        self.token = f"fake.{secrets.token_hex(12)}"  # Assign a new value to revoke the token.
        self.webhook_token = secrets.token_hex(12)
        self.is_webhook_deleted = False
        self.guild_state = GuildState()
        self.gateway = FakeGateway(self)
        self.buckets = RateLimitBuckets()
        self.injected_failures = []
        self.calls = []
        self.clicks = {}
        self.typing = []  # The channel id of each typing request.

    def build_application(self):
        return front.build_application(self)

    @property
    def api_url(self):
        return self.url + front.API_PREFIX

    @property
    def webhook_url(self):
        return f"{self.api_url}/webhooks/{WEBHOOK_ID}/{self.webhook_token}"

    # User actions.

    @on_server_loop
    def simulate_message(
        self, text, user_id=USER_ID, channel_id=CHANNEL_ID, name=None, files=None, live=True, **fields
    ):
        """Post as a user and return the message id. `files` maps names to bytes.

        `live=False` omits the Gateway event. `fields` are `reply_to`, or fields of Discord's message object.
        """
        if name:
            self.guild_state.names[user_id] = name
        fields.setdefault("attachments", self.guild_state.store_attachments(self.url, (files or {}).items()))
        message = self.guild_state.add_message(channel_id, user_id, text, **fields)
        if live:
            self.gateway.publish_message(message)
        return message["id"]

    @on_server_loop
    def open_dm(self, user_id=USER_ID):
        """Return the id of the bot's DM channel with `user_id`."""
        return self.guild_state.open_dm(user_id)

    @on_server_loop
    def add_channel(self, name, **fields):
        return self.guild_state.add_channel(name, **fields)

    def add_thread(self, name, parent_id=CHANNEL_ID, **fields):
        """Add a thread and return its id. To start the thread from a message, pass that message's `id`."""
        fields |= {
            "type": THREAD_CHANNEL_TYPE,
            "parent_id": parent_id,
            "thread_metadata": {"archived": False},
        }
        return self.add_channel(name, **fields)

    def archive_thread(self, thread_id):
        self.guild_state.channels[thread_id]["thread_metadata"]["archived"] = True

    @on_server_loop
    def delete_message(self, message_id):
        del self.guild_state.messages[message_id]

    @on_server_loop
    def click(self, message_id, label, user_id=USER_ID):
        """Click a button. Return a RecordedClick, which is updated when the bot responds."""
        message = self.guild_state.messages[message_id]
        click, token = RecordedClick(self.guild_state.generate_id(), message), secrets.token_hex(12)
        self.clicks[token] = click
        user = {"user": self.guild_state.get_user(user_id)}
        is_dm = self.guild_state.channels[message["channel_id"]]["type"] == DM_CHANNEL_TYPE
        event = {
            "id": click.id,
            "token": token,
            "type": 3,
            "application_id": BOT_ID,
            "channel_id": message["channel_id"],
            "message": message,
            "data": {"component_type": 2, "custom_id": self.get_buttons(message_id)[label]},
            **(user if is_dm else {"guild_id": GUILD_ID, "member": user}),
        }
        self.gateway.publish("INTERACTION_CREATE", event)
        return click

    def deny_permission(self, permission, channel_id=CHANNEL_ID):
        """Deny the bot a permission, such as "SEND_MESSAGES", in one channel."""
        self.guild_state.denied_permissions[channel_id].add(permission)

    def grant_permission(self, permission, channel_id=CHANNEL_ID):
        self.guild_state.denied_permissions[channel_id].discard(permission)

    # Inspection.

    def get_posts(self, channel_id=CHANNEL_ID):
        """The message objects of the bot and the webhook, oldest first, without silent previews."""
        return [
            message for message in self._get_bot_messages(channel_id) if not message["flags"] & SILENT_FLAG
        ]

    def get_texts(self, channel_id=CHANNEL_ID):
        return [message["content"] for message in self.get_posts(channel_id) if message["content"]]

    def get_previews(self, channel_id=CHANNEL_ID):
        return [
            message["content"]
            for message in self._get_bot_messages(channel_id)
            if message["flags"] & SILENT_FLAG
        ]

    def get_files(self, channel_id=CHANNEL_ID):
        """Return (name, data) for each file that the bot or the webhook posted."""
        attachments = [
            attachment for message in self.get_posts(channel_id) for attachment in message["attachments"]
        ]
        return [
            (_get_display_name(attachment), self.guild_state.files[attachment["id"]])
            for attachment in attachments
        ]

    def _get_bot_messages(self, channel_id):
        return [
            message
            for message in self.guild_state.get_history(channel_id)
            if message["author"]["id"] in (BOT_ID, WEBHOOK_ID)
        ]

    def get_reactions(self, message_id):
        return list(self.guild_state.reactions[message_id])

    def get_buttons(self, message_id):
        """Return the `custom_id` of each button, by label."""
        rows = self.guild_state.messages[message_id]["components"]
        return {button["label"]: button["custom_id"] for row in rows for button in row["components"]}

    def get_pinged_ids(self, message_id):
        """Return the ids of the users and roles that a message pinged, and any "@everyone" or "@here"."""
        return self.guild_state.pings[message_id]

    def get_calls(self, matching=POST_PATTERN):
        """Return the requests whose "METHOD /path" matches the regex `matching`, including rejected ones."""
        return [call for call in list(self.calls) if re.search(matching, call.line)]

    # Failure injection. For an outage, see `stop_listening` and `start_listening`.

    def reject_next(self, status=429, **failure_fields):
        """Respond to the next post with `status`. `failure_fields` are fields of `InjectedFailure`."""
        self.injected_failures.append(InjectedFailure(status=status, **failure_fields))

    def drop_next_response(self, **failure_fields):
        """Store the next post, then abort the connection before responding."""
        self.injected_failures.append(InjectedFailure(**failure_fields))

    def withhold_next_response(self):
        """Store the next post, and never respond."""
        self.injected_failures.append(InjectedFailure(is_withheld=True))

    def expire_nonces(self):
        self.guild_state.nonces.clear()

    @on_server_loop
    def limit_rate(self, request_count, seconds):
        """Limit every bucket to `request_count` per `seconds`. `buckets.overrun_count` counts the 429s."""
        self.buckets.size, self.buckets.seconds = request_count, seconds
        self.buckets.windows.clear()

    @on_server_loop
    def replay(self, message_id):
        """Send a message's Gateway event again."""
        self.gateway.publish_message(self.guild_state.messages[message_id])

    @on_server_loop
    def close_gateway(self, code=4000, resumable=True):
        if not resumable:
            self.gateway.sessions.clear()
        for connection in self.gateway.connections:
            connection.close(code)

    @on_server_loop
    def send_opcode(self, op, data=None):
        for connection in self.gateway.live_connections:
            connection.send(op, data)

    @on_server_loop
    def stall_gateway(self):
        """Stop sending frames on the current connections, without closing them."""
        for connection in self.gateway.connections:
            connection.is_stalled = True


def _get_display_name(attachment):
    name = PurePath(attachment["filename"])
    return attachment.get("title", name.stem) + name.suffix
