"""A channel's read cursor for each of its Discord conversations."""

from bridges.transport import TransportContext

# The start position for a thread or DM without a cursor, so that older messages never start turns.
_DEFAULT_CURSOR_NAME = "since"
_SNOWFLAKES_PER_MINUTE = 60_000 << 22  # The difference between two snowflakes one minute apart.
_CURSOR_RETENTION_SNOWFLAKES = 30 * 24 * 60 * _SNOWFLAKES_PER_MINUTE
_MAX_HANDLED_IDS = 5000


class Cursors:
    """The Gateway can drop events, so a backfill starts where the last backfill ended, not at the cursor."""

    def __init__(self, context: TransportContext) -> None:
        self._context = context
        self._backfilled_ids: dict[str, int] = {}
        self._handled_ids: dict[int, None] = {}

    async def initialize(self, default_channel_id: str, start_id: int) -> None:
        """Set the cursors to `start_id` on the first run, or after `default_channel_id` has changed."""
        names = [_DEFAULT_CURSOR_NAME, default_channel_id] if default_channel_id else [_DEFAULT_CURSOR_NAME]
        if any(name not in self._context.cursors for name in names):
            await self._context.update_cursors(dict.fromkeys(names, str(start_id)))

    def get_cursor(self, address: str) -> int:
        return int(self._context.cursors.get(address, 0))

    def get_backfill_start(self, address: str) -> int:
        return (
            self._backfilled_ids.get(address)
            or self.get_cursor(address)
            or self.get_cursor(_DEFAULT_CURSOR_NAME)
        )

    def build_cursor_update(self, address: str, message_id: int) -> dict[str, str]:
        """Return the cursors to commit with `message_id`. A late message never moves a cursor backwards."""
        self._backfilled_ids[address] = self.get_backfill_start(address)
        return {address: str(message_id)} if message_id > self.get_cursor(address) else {}

    def is_handled(self, message_id: int) -> bool:
        return message_id in self._handled_ids

    def record_handled_id(self, message_id: int) -> None:
        self._handled_ids[message_id] = None
        if len(self._handled_ids) > _MAX_HANDLED_IDS:
            del self._handled_ids[next(iter(self._handled_ids))]

    async def advance_cursor(self, address: str, message_id: int) -> None:
        if cursors := self.build_cursor_update(address, message_id):
            await self._context.update_cursors(cursors)

    async def record_backfill(self, address: str, message_id: int) -> None:
        await self.advance_cursor(address, message_id)
        self._backfilled_ids[address] = max(self._backfilled_ids[address], message_id)

    async def record_full_backfill(self, started_snowflake: int, default_channel_id: str) -> None:
        """Advance the default cursor, at most once a minute. It lags a minute to cover in-flight messages."""
        start_id = started_snowflake - _SNOWFLAKES_PER_MINUTE
        if start_id - self.get_cursor(_DEFAULT_CURSOR_NAME) > _SNOWFLAKES_PER_MINUTE:
            await self._context.update_cursors({_DEFAULT_CURSOR_NAME: str(start_id)})
            # Delete inactive cursors: each ticket thread adds one, and every message rewrites them all.
            expired_names = {
                name
                for name in self._context.cursors
                if self.get_cursor(name) < start_id - _CURSOR_RETENTION_SNOWFLAKES
            }
            await self._context.delete_cursors(expired_names - {default_channel_id})
