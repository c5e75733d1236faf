"""The REST routes. Each handler returns the JSON body, or None for 204."""

import time
from dataclasses import dataclass, field

from tests.fakes.discord.guild_state import (
    BOT_ID,
    BOT_ROLE_ID,
    CHANNEL_ID,
    DM_CHANNEL_TYPE,
    FORUM_CHANNEL_TYPE,
    GUILD_ID,
    THREAD_CHANNEL_TYPE,
    WEBHOOK_ID,
)
from tests.fakes.discord.rules import DiscordApiError, check_message, require

CHANNEL_ROUTE = "/channels/{channel_id}"
MESSAGE_ROUTE = CHANNEL_ROUTE + "/messages/{message_id}"
REACTION_ROUTE = MESSAGE_ROUTE + "/reactions/{emoji_name}/@me"
WEBHOOK_ROUTE = "/webhooks/{webhook_id}/{webhook_token}"
EPHEMERAL_FLAG = 1 << 6


@dataclass
class RecordedCall:
    line: str  # "POST /channels/123/messages"
    query: dict
    body: dict
    files: list  # (name, data)
    at: float = field(default_factory=time.monotonic)


@dataclass
class RecordedClick:
    id: str
    message: dict
    at: float = field(default_factory=time.monotonic)
    is_answered: bool = False
    private_replies: list = field(default_factory=list)


class Routes:
    def __init__(self, server):
        self.server, self.guild_state, self.gateway = server, server.guild_state, server.gateway

    def build_route_table(self):
        return [
            ("GET", "/users/@me", lambda call: self.guild_state.get_user(BOT_ID)),
            ("POST", "/users/@me/channels", self.open_dm),
            ("GET", "/applications/@me", lambda call: self.guild_state.build_application()),
            ("GET", "/oauth2/applications/@me", lambda call: self.guild_state.build_application()),
            ("GET", "/gateway/bot", self.get_gateway),
            ("GET", "/guilds/{guild_id}/roles", lambda call, guild_id: self.guild_state.get_roles()),
            ("GET", "/guilds/{guild_id}/members/{user_id}", self.get_member),
            ("GET", "/guilds/{guild_id}/threads/active", self.list_active_threads),
            (
                "GET",
                CHANNEL_ROUTE,
                lambda call, channel_id: self.guild_state.serialize_channel(
                    self.guild_state.get_channel(channel_id)
                ),
            ),
            ("GET", CHANNEL_ROUTE + "/threads/archived/public", self.list_archived_threads),
            ("POST", CHANNEL_ROUTE + "/typing", self.show_typing),
            ("GET", CHANNEL_ROUTE + "/messages", self.list_messages),
            ("POST", CHANNEL_ROUTE + "/messages", self.create_message),
            ("GET", MESSAGE_ROUTE, self.get_message),
            ("PATCH", MESSAGE_ROUTE, self.edit_message),
            ("DELETE", MESSAGE_ROUTE, self.delete_message),
            ("POST", MESSAGE_ROUTE + "/threads", self.start_thread),
            ("PUT", REACTION_ROUTE, self.add_reaction),
            ("DELETE", REACTION_ROUTE, self.remove_reaction),
            ("GET", WEBHOOK_ROUTE, self.get_webhook),
            ("POST", WEBHOOK_ROUTE, self.execute_webhook),
            ("PATCH", WEBHOOK_ROUTE + "/messages/@original", self.edit_original),
            ("POST", "/interactions/{interaction_id}/{interaction_token}/callback", self.respond_to_click),
        ]

    def open_dm(self, call):
        return self.guild_state.channels[self.guild_state.open_dm(str(call.body["recipient_id"]))]

    def get_gateway(self, call):
        limit = {"total": 1000, "remaining": self.gateway.remaining_identify_count, "reset_after": 3_600_000}
        return {"url": self.gateway.url, "shards": 1, "session_start_limit": {**limit, "max_concurrency": 1}}

    def get_member(self, call, guild_id, user_id):
        return {
            "user": self.guild_state.get_user(user_id),
            "roles": [BOT_ROLE_ID] if user_id == BOT_ID else [],
        }

    def _list_threads(self, is_archived):
        return [
            channel
            for channel in self.guild_state.channels.values()
            if channel["type"] == THREAD_CHANNEL_TYPE
            and channel["thread_metadata"]["archived"] == is_archived
            and self.guild_state.has_permission(channel["id"], "VIEW_CHANNEL")
        ]

    def list_active_threads(self, call, guild_id):
        return {"threads": self._list_threads(is_archived=False), "members": []}

    def list_archived_threads(self, call, channel_id):
        self.guild_state.get_channel(channel_id, "READ_MESSAGE_HISTORY")
        threads = [
            thread for thread in self._list_threads(is_archived=True) if thread["parent_id"] == channel_id
        ]
        return {"threads": threads, "members": [], "has_more": False}

    def show_typing(self, call, channel_id):
        self.guild_state.get_channel(channel_id)
        self.server.typing.append(channel_id)

    def list_messages(self, call, channel_id):
        self.guild_state.get_channel(channel_id)
        limit = int(call.query.get("limit", 50))
        require(1 <= limit <= 100, "limit must be from 1 to 100.")
        require(len({"before", "after", "around"} & set(call.query)) <= 1, "More than one cursor.")
        if not self.guild_state.has_permission(channel_id, "READ_MESSAGE_HISTORY"):
            return []
        history = self.guild_state.get_history(channel_id)
        if "after" in call.query:
            require(call.query["after"].isdigit(), "after is not a snowflake.")
            page = [message for message in history if int(message["id"]) > int(call.query["after"])][:limit]
        else:
            before_id = int(call.query.get("before", 2**64))
            page = [message for message in history if int(message["id"]) < before_id][-limit:]
        return [self.guild_state.apply_content_intent(message) for message in reversed(page)]

    def get_message(self, call, channel_id, message_id):
        self.guild_state.get_channel(channel_id, "READ_MESSAGE_HISTORY")
        return self.guild_state.apply_content_intent(self.guild_state.get_message(channel_id, message_id))

    def create_message(self, call, channel_id):
        channel = self.guild_state.get_channel(channel_id)
        send_permission = (
            "SEND_MESSAGES_IN_THREADS" if channel["type"] == THREAD_CHANNEL_TYPE else "SEND_MESSAGES"
        )
        self.guild_state.get_channel(channel_id, send_permission, *(["ATTACH_FILES"] if call.files else []))
        check_message(call.body, call.files)
        if channel["type"] == FORUM_CHANNEL_TYPE:
            raise DiscordApiError(400, 40058, "Cannot send a message in a forum channel")
        if (
            channel["type"] == DM_CHANNEL_TYPE
            and channel["recipients"][0]["id"] in self.guild_state.closed_dm_user_ids
        ):
            raise DiscordApiError(403, 50007, "Cannot send messages to this user")
        nonce = call.body.get("nonce")
        if call.body.get("enforce_nonce") and nonce in self.guild_state.nonces:
            original_message = self.guild_state.nonces[nonce]
            return self.guild_state.get_message(original_message["channel_id"], original_message["id"])
        message = self._create_post(call, channel_id, BOT_ID, self._get_reply_target(call, channel_id))
        if nonce is not None:
            self.guild_state.nonces[nonce] = message
        return message

    def _get_reply_target(self, call, channel_id):
        reference = call.body.get("message_reference")
        if not reference:
            return None
        if not self.guild_state.has_permission(channel_id, "READ_MESSAGE_HISTORY"):
            raise DiscordApiError(400, 160002, "Cannot reply without permission to read message history")
        target = self.guild_state.messages.get(str(reference["message_id"]))
        if target and target["channel_id"] == channel_id:
            return target["id"]
        require(reference.get("fail_if_not_exists") is False, "Unknown message in message_reference.")
        return None

    def _create_post(self, call, channel_id, author_id, reply_to=None):
        message = self.guild_state.add_message(
            channel_id,
            author_id,
            call.body.get("content") or "",
            reply_to,
            flags=call.body.get("flags") or 0,
            components=call.body.get("components") or [],
            attachments=self.guild_state.store_attachments(
                self.server.url, call.files, [file.get("title") for file in call.body.get("attachments", ())]
            ),
        )
        self.guild_state.record_pings(message, call.body["allowed_mentions"])
        self.gateway.publish_message(message)
        return message

    def start_thread(self, call, channel_id, message_id):
        if self.guild_state.get_channel(channel_id, "CREATE_PUBLIC_THREADS")["type"] in (
            DM_CHANNEL_TYPE,
            THREAD_CHANNEL_TYPE,
        ):
            raise DiscordApiError(400, 50024, "Cannot execute action on this channel type")
        self.guild_state.get_message(channel_id, message_id)
        if message_id in self.guild_state.channels:
            raise DiscordApiError(400, 160004, "A thread has already been created for this message")
        if not 1 <= len(name := call.body["name"]) <= 100:
            raise DiscordApiError(400, 50035, "Invalid Form Body")
        fields = {
            "type": THREAD_CHANNEL_TYPE,
            "parent_id": channel_id,
            "thread_metadata": {"archived": False},
        }
        return self.guild_state.channels[self.guild_state.add_channel(name, id=message_id, **fields)]

    def _get_editable_message(self, channel_id, message_id, *required_permissions):
        if (
            self.guild_state.get_channel(channel_id, *required_permissions)
            .get("thread_metadata", {})
            .get("archived")
        ):
            raise DiscordApiError(400, 50083, "Thread is archived")
        return self.guild_state.get_message(channel_id, message_id)

    def edit_message(self, call, channel_id, message_id):
        message = self._get_editable_message(channel_id, message_id)
        require(message["author"]["id"] == BOT_ID, "Cannot edit another's message", status=403, code=50005)
        return self._apply_edit(message, call.body)

    def _apply_edit(self, message, body):
        check_message(body, is_edit=True)
        message |= {key: body[key] for key in ("content", "components") if key in body}
        self.gateway.publish("MESSAGE_UPDATE", message)
        return message

    def delete_message(self, call, channel_id, message_id):
        self.guild_state.get_channel(channel_id)
        message = self.guild_state.get_message(channel_id, message_id)
        require(message["author"]["id"] == BOT_ID, "Cannot delete another's message", status=403, code=50013)
        del self.guild_state.messages[message_id]

    def add_reaction(self, call, channel_id, message_id, emoji_name):
        self._get_editable_message(channel_id, message_id, "READ_MESSAGE_HISTORY", "ADD_REACTIONS")
        require(not emoji_name.isascii(), "Unknown Emoji", code=10014)
        if emoji_name not in self.guild_state.reactions[message_id]:
            self.guild_state.reactions[message_id].append(emoji_name)

    def remove_reaction(self, call, channel_id, message_id, emoji_name):
        self._get_editable_message(channel_id, message_id)
        if emoji_name in self.guild_state.reactions[message_id]:
            self.guild_state.reactions[message_id].remove(emoji_name)

    def get_webhook(self, call, webhook_id, webhook_token):
        if webhook_id != WEBHOOK_ID or self.server.is_webhook_deleted:
            raise DiscordApiError(404, 10015, "Unknown Webhook")
        if webhook_token != self.server.webhook_token:
            raise DiscordApiError(401, 50027, "Invalid Webhook Token")
        name = self.guild_state.names[WEBHOOK_ID]
        return {"id": WEBHOOK_ID, "type": 1, "name": name, "channel_id": CHANNEL_ID, "guild_id": GUILD_ID}

    def execute_webhook(self, call, webhook_id, webhook_token):
        if webhook_id == BOT_ID:
            return self._create_follow_up(self._get_answered_click(webhook_token), call.body)
        self.get_webhook(call, webhook_id, webhook_token)
        unsupported_fields = {"nonce", "enforce_nonce", "message_reference", "components"} & set(call.body)
        require(not unsupported_fields, f"A webhook cannot send {unsupported_fields}.")
        check_message(call.body, call.files)
        thread_id = call.query.get("thread_id")
        if thread_id and self.guild_state.channels.get(thread_id, {}).get("parent_id") != CHANNEL_ID:
            raise DiscordApiError(400, 10003, "Unknown Channel")
        message = self._create_post(call, thread_id or CHANNEL_ID, WEBHOOK_ID)
        return message if call.query.get("wait") == "true" else None

    def respond_to_click(self, call, interaction_id, interaction_token):
        click = self.server.clicks.get(interaction_token)
        if not click or click.id != interaction_id:
            raise DiscordApiError(404, 10062, "Unknown interaction")
        if click.is_answered:
            raise DiscordApiError(400, 40060, "Interaction has already been acknowledged.")
        require(
            call.at - click.at <= 3, "The interaction response took over 3 seconds.", status=404, code=10062
        )
        if call.body["type"] == 4:
            self._create_follow_up(click, call.body["data"])
        elif call.body["type"] == 7:
            self._apply_edit(click.message, call.body["data"])
        click.is_answered = True

    def _get_answered_click(self, token):
        click = self.server.clicks.get(token)
        if not click or not click.is_answered:
            raise DiscordApiError(404, 10015, "Unknown Webhook")
        return click

    def _create_follow_up(self, click, body):
        check_message(body)
        if body.get("flags", 0) & EPHEMERAL_FLAG:
            click.private_replies.append(body["content"])
            return {"id": self.guild_state.generate_id()}
        return self.guild_state.add_message(click.message["channel_id"], BOT_ID, body["content"])

    def edit_original(self, call, webhook_id, webhook_token):
        return self._apply_edit(self._get_answered_click(webhook_token).message, call.body)
