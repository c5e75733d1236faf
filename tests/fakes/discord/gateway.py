"""The fake Gateway: resumable sessions, heartbeats, intents and close codes."""

import asyncio
import json
import secrets
from contextlib import suppress

from aiohttp import WSMsgType, web

from tests.fakes.discord.guild_state import BOT_ID, DM_CHANNEL_TYPE, GUILD_ID, THREAD_CHANNEL_TYPE

GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 9, 1 << 12, 1 << 15


class FakeGatewayConnection:
    def __init__(self, socket):
        self.socket = socket
        self.session = None
        self.is_stalled = False  # The socket stays open, but no frames are sent.
        self.outgoing = asyncio.Queue()

    def send(self, op, data=None, sequence_number=None, event_name=None):
        if not self.is_stalled:
            self.outgoing.put_nowait(json.dumps({"op": op, "d": data, "s": sequence_number, "t": event_name}))

    def close(self, code):
        self.session = None
        self.outgoing.put_nowait(code)

    async def write_frames(self):
        with suppress(ConnectionError):
            while isinstance(item := await self.outgoing.get(), str):
                await self.socket.send_str(item)
            await self.socket.close(code=item)


class FakeGatewaySession:
    def __init__(self, intents):
        self.id = secrets.token_hex(8)
        self.intents = intents
        self.events = []


class FakeGateway:
    def __init__(self, server):
        self.server, self.guild_state = server, server.guild_state
        self.is_available = True
        self.heartbeat_ms = 41250
        self.remaining_identify_count = 1000
        self.close_after_identify = None  # If set, the close code to send after each Identify.
        self.identify_count = self.resume_count = self.connection_attempt_count = 0
        self.heartbeats = []
        self.sessions = {}
        self.connections = []

    @property
    def url(self):
        return f"ws://127.0.0.1:{self.server.port}/gateway"

    @property
    def live_connections(self):
        """The connections that have identified or resumed."""
        return [
            connection for connection in self.connections if connection.session and not connection.is_stalled
        ]

    def publish(self, event_name, data):
        for session in self.sessions.values():
            self._dispatch_event(session, event_name, data)

    def publish_message(self, message):
        channel = self.guild_state.channels[message["channel_id"]]
        if not self.guild_state.has_permission(channel["id"], "VIEW_CHANNEL"):
            return
        is_dm = channel["type"] == DM_CHANNEL_TYPE
        guild_fields = {} if is_dm else {"guild_id": GUILD_ID, "member": {"roles": [], "flags": 0}}
        for session in self.sessions.values():
            if session.intents & (DIRECT_MESSAGES if is_dm else GUILD_MESSAGES):
                visible_message = self.guild_state.apply_content_intent(
                    message, has_intent=session.intents & MESSAGE_CONTENT
                )
                self._dispatch_event(session, "MESSAGE_CREATE", {**visible_message, **guild_fields})

    def _dispatch_event(self, session, event_name, data):
        session.events.append((event_name, data))
        for connection in self.connections:
            if connection.session is session:
                connection.send(0, data, len(session.events), event_name)

    async def serve(self, request):
        self.connection_attempt_count += 1
        if not self.is_available:
            return web.Response(status=503)
        if (request.query.get("v"), request.query.get("encoding")) != ("10", "json"):
            self.server.violations.append(f"Gateway query: {request.query_string}")
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        connection = FakeGatewayConnection(socket)
        self.connections.append(connection)
        writer_task = asyncio.create_task(connection.write_frames())
        connection.send(10, {"heartbeat_interval": self.heartbeat_ms})
        try:
            while (frame := await socket.receive()).type is WSMsgType.TEXT:
                self._handle_frame(connection, frame.data)
            if frame.type is WSMsgType.CLOSE and frame.data in (1000, 1001) and connection.session:
                self.sessions.pop(connection.session.id, None)
            if frame.type is WSMsgType.CLOSING:
                await writer_task
        finally:
            self.connections.remove(connection)
            writer_task.cancel()
        return socket

    def _handle_frame(self, connection, text):
        frame = json.loads(text)
        op, data = frame["op"], frame.get("d")
        if len(text.encode()) > 4096:
            self._close_for_violation(connection, 4002, "a frame over 4096 bytes")
        elif op == 1:
            self.heartbeats.append(data)
            connection.send(11)
        elif op not in (2, 6):
            self._close_for_violation(connection, 4001, f"opcode {op}")
        elif connection.session:
            self._close_for_violation(connection, 4005, "a second Identify or Resume")
        elif data["token"] != self.server.token:
            connection.close(4004)
        elif op == 2:
            self._identify(connection, data)
        else:
            self._resume(connection, data)

    def _close_for_violation(self, connection, code, violation):
        self.server.violations.append(f"Gateway: {violation}")
        connection.close(code)

    def _identify(self, connection, data):
        self.identify_count += 1
        self.remaining_identify_count -= 1
        if self.remaining_identify_count < 0:
            self._close_for_violation(
                connection, 4004, "the Identify limit is exceeded, which resets the token"
            )
        elif not {"os", "browser", "device"} <= set(data.get("properties", ())):
            self._close_for_violation(connection, 4002, "an Identify without properties")
        elif data["intents"] & MESSAGE_CONTENT and not self.guild_state.message_content:
            connection.close(4014)
        else:
            self._start_session(connection, data["intents"])
            if self.close_after_identify:
                connection.close(self.close_after_identify)

    def _start_session(self, connection, intents):
        session = connection.session = FakeGatewaySession(intents)
        self.sessions[session.id] = session
        ready_event = {
            "v": 10,
            "session_id": session.id,
            "resume_gateway_url": f"{self.url}/resume",
            "user": self.guild_state.get_user(BOT_ID),
            "application": {"id": BOT_ID, "flags": 0},
            "guilds": [{"id": GUILD_ID, "unavailable": True}],
        }
        self._dispatch_event(session, "READY", ready_event)
        channels = [
            channel
            for channel in self.guild_state.channels.values()
            if channel["type"] not in (DM_CHANNEL_TYPE, THREAD_CHANNEL_TYPE)
        ]
        guild = {"id": GUILD_ID, "name": "Workshop", "unavailable": False, "member_count": 2}
        guild |= {
            "roles": self.guild_state.get_roles(),
            "channels": [self.guild_state.serialize_channel(channel) for channel in channels],
        }
        self._dispatch_event(session, "GUILD_CREATE", guild)

    def _resume(self, connection, data):
        session = self.sessions.get(data["session_id"])
        if not session:
            connection.send(9, False)
        elif data["seq"] > len(session.events):
            self._close_for_violation(connection, 4007, "a Resume from a sequence number never sent")
        else:
            self.resume_count += 1
            connection.session = session
            for sequence_number, (event_name, event) in enumerate(
                session.events[data["seq"] :], data["seq"] + 1
            ):
                connection.send(0, event, sequence_number, event_name)
            self._dispatch_event(session, "RESUMED", {})
