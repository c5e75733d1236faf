"""The state of the fake's single guild: users, channels, messages and permissions."""

import re
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import PurePath

from tests.fakes.discord.rules import DiscordApiError

EPOCH_NS = 1_420_070_400_000_000_000
GUILD_ID, CHANNEL_ID, BOT_ID, BOT_ROLE_ID, WEBHOOK_ID, USER_ID = "100", "123", "900", "901", "800", "7"
TEXT_CHANNEL_TYPE, DM_CHANNEL_TYPE, THREAD_CHANNEL_TYPE, FORUM_CHANNEL_TYPE = 0, 1, 11, 15
SILENT_FLAG = 1 << 12
PERMISSIONS = {
    "ADMINISTRATOR": 1 << 3,
    "ADD_REACTIONS": 1 << 6,
    "VIEW_CHANNEL": 1 << 10,
    "SEND_MESSAGES": 1 << 11,
    "EMBED_LINKS": 1 << 14,
    "ATTACH_FILES": 1 << 15,
    "READ_MESSAGE_HISTORY": 1 << 16,
    "CREATE_PUBLIC_THREADS": 1 << 35,
    "SEND_MESSAGES_IN_THREADS": 1 << 38,
}


def get_permission_bits(names):
    return str(sum(PERMISSIONS[name] for name in names))


class GuildState:
    def __init__(self):
        self.clock_skew_seconds = 0  # How far Discord's clock is ahead of the local clock.
        self.message_content = True  # The Message Content switch in the Developer Portal.
        self.granted_permissions = set(PERMISSIONS) - {"ADMINISTRATOR"}  # Guild-wide, for the bot's role.
        self.denied_permissions = defaultdict(set)  # For the bot's role, by channel id.
        self.closed_dm_user_ids = set()  # Ids of users who do not accept DMs.
        self.names = {BOT_ID: "Superbot", WEBHOOK_ID: "Hook", USER_ID: "alice"}
        self.channels = {}
        self.messages = {}
        self.files = {}
        self.reactions = defaultdict(list)
        self.pings = {}
        self.nonces = {}
        self._last_id = 0
        self.add_channel("general", id=CHANNEL_ID)

    def generate_id(self):
        nanoseconds = time.time_ns() + self.clock_skew_seconds * 10**9 - EPOCH_NS
        self._last_id = max(self._last_id + 1, (nanoseconds << 22) // 10**6)
        return str(self._last_id)

    def get_user(self, user_id):
        name = self.names.get(user_id, f"user{user_id}")
        user = {"id": user_id, "username": name, "global_name": None, "discriminator": "0", "avatar": None}
        return {**user, "bot": True} if user_id in (BOT_ID, WEBHOOK_ID) else user

    def build_application(self):
        return {
            "id": BOT_ID,
            "name": self.names[BOT_ID],
            "description": "",
            "icon": None,
            "bot_public": False,
            "bot_require_code_grant": False,
            "owner": self.get_user(USER_ID),
            "verify_key": "0" * 64,
            "flags": 1 << 19 if self.message_content else 0,
        }

    def get_roles(self):
        return [
            {"id": GUILD_ID, "name": "@everyone", "permissions": "0"},
            {
                "id": BOT_ROLE_ID,
                "name": self.names[BOT_ID],
                "permissions": get_permission_bits(self.granted_permissions),
                "tags": {"bot_id": BOT_ID},
            },
            {"id": "42", "name": "Reviewers", "permissions": "0"},
        ]

    def add_channel(self, name, id=None, **fields):
        channel = {
            "id": id or self.generate_id(),
            "type": TEXT_CHANNEL_TYPE,
            "name": name,
            "guild_id": GUILD_ID,
            "position": 0,
        }
        channel |= {"parent_id": None, "last_message_id": None, **fields}
        self.channels[channel["id"]] = channel
        return channel["id"]

    def open_dm(self, user_id):
        for channel in self.channels.values():
            if channel["type"] == DM_CHANNEL_TYPE and channel["recipients"][0]["id"] == user_id:
                return channel["id"]
        channel = {"id": self.generate_id(), "type": DM_CHANNEL_TYPE, "recipients": [self.get_user(user_id)]}
        self.channels[channel["id"]] = channel
        return channel["id"]

    def get_channel(self, channel_id, *required_permissions):
        """Return the channel. Raise DiscordApiError if the bot lacks VIEW_CHANNEL or a listed permission."""
        if channel_id not in self.channels:
            raise DiscordApiError(404, 10003, "Unknown Channel")
        if not self.has_permission(channel_id, "VIEW_CHANNEL"):
            raise DiscordApiError(403, 50001, "Missing Access")
        if not all(self.has_permission(channel_id, permission) for permission in required_permissions):
            raise DiscordApiError(403, 50013, "Missing Permissions")
        return self.channels[channel_id]

    def serialize_channel(self, channel):
        if channel["type"] in (DM_CHANNEL_TYPE, THREAD_CHANNEL_TYPE):
            return channel
        denied_bits = get_permission_bits(self.denied_permissions[channel["id"]])
        overwrite = {"id": BOT_ROLE_ID, "type": 0, "allow": "0", "deny": denied_bits}
        return {**channel, "permission_overwrites": [overwrite]}

    def has_permission(self, channel_id, permission):
        channel = self.channels[channel_id]
        if channel["type"] == DM_CHANNEL_TYPE or "ADMINISTRATOR" in self.granted_permissions:
            return True
        return (
            permission
            in self.granted_permissions
            - self.denied_permissions[channel_id]
            - self.denied_permissions[channel["parent_id"]]
        )

    def get_message(self, channel_id, message_id):
        message = self.messages.get(message_id)
        if not message or message["channel_id"] != channel_id:
            raise DiscordApiError(404, 10008, "Unknown Message")
        return message

    def get_history(self, channel_id):
        """Return the channel's messages, oldest first."""
        return [message for message in list(self.messages.values()) if message["channel_id"] == channel_id]

    def add_message(self, channel_id, author_id, content, reply_to=None, **fields):
        message = {
            "id": self.generate_id(),
            "channel_id": channel_id,
            "type": 0,
            "author": self.get_user(author_id),
            "content": content.strip(),
            "timestamp": datetime.now(UTC).isoformat(),
            "edited_timestamp": None,
            "tts": False,
            "pinned": False,
            "flags": 0,
            "mention_everyone": False,
            "mentions": [self.get_user(user_id) for user_id in re.findall(r"<@!?(\d+)>", content)],
            "mention_roles": re.findall(r"<@&(\d+)>", content),
            "attachments": [],
            "embeds": [],
            "components": [],
        }
        if reply_to:
            message["type"] = 19
            message["message_reference"] = {"type": 0, "message_id": reply_to, "channel_id": channel_id}
            message["referenced_message"] = self.messages.get(reply_to)
        if author_id == WEBHOOK_ID:
            message["webhook_id"] = WEBHOOK_ID
        message |= fields
        self.messages[message["id"]] = message
        channel = self.channels[channel_id]
        channel["last_message_id"] = message["id"]
        if channel["type"] == THREAD_CHANNEL_TYPE:
            channel["thread_metadata"]["archived"] = False
        return message

    def store_attachments(self, base_url, files, titles=None):
        """Sanitize file names like Discord. `title` is the original stem, unless a bot supplies `titles`."""
        attachments = []
        for index, (original_name, data) in enumerate(files):
            file_id = self.generate_id()
            stem, extension = PurePath(original_name).stem, PurePath(original_name).suffix
            name = (re.sub(r"[^A-Za-z0-9_.-]", "", stem.replace(" ", "_")).strip("._") or "file") + extension
            title = titles[index] if titles else stem if name != original_name else None
            self.files[file_id] = data
            url = f"{base_url}/attachments/{file_id}?ex=ffffffff&is=0&hm=signature"
            attachments.append(
                {"id": file_id, "filename": name, "size": len(data), "url": url, "proxy_url": url}
                | ({"title": title} if title else {})
            )
        return attachments

    def apply_content_intent(self, message, has_intent=True):
        """Strip the content that Discord hides from a bot without the Message Content intent."""
        is_exempt = self.channels[message["channel_id"]]["type"] == DM_CHANNEL_TYPE or any(
            user["id"] == BOT_ID for user in [message["author"], *message["mentions"]]
        )
        if is_exempt or (has_intent and self.message_content):
            return message
        stripped_message = {**message, "content": "", "embeds": [], "attachments": [], "components": []}
        stripped_message.pop("poll", None)
        return stripped_message

    def record_pings(self, message, allowed_mentions):
        parse_types = allowed_mentions.get("parse", [])
        allowed_ids = {
            str(mention_id)
            for mention_id in [*allowed_mentions.get("users", []), *allowed_mentions.get("roles", [])]
        }
        pinged_ids = {
            user["id"] for user in message["mentions"] if "users" in parse_types or user["id"] in allowed_ids
        }
        pinged_ids |= {
            role_id
            for role_id in message["mention_roles"]
            if "roles" in parse_types or role_id in allowed_ids
        }
        if "everyone" in parse_types:
            pinged_ids |= set(re.findall(r"@everyone|@here", message["content"]))
        if allowed_mentions.get("replied_user") and message.get("referenced_message"):
            pinged_ids.add(message["referenced_message"]["author"]["id"])
        self.pings[message["id"]] = pinged_ids
