from bridges.actions.connections import Lease
from bridges.models import Channel, Connection
from bridges.platforms.discord.cursors import Cursors
from bridges.runtime.context import ChannelContext
from chat.runtime.executors import run_in_database_thread

SNOWFLAKES_PER_DAY = 86_400_000 << 22


async def test_only_the_cursors_of_long_inactive_threads_are_deleted(transactional_db):
    cursor_days = {"since": 99, "home": 1, "old": 50, "recent": 90}

    def create_context():
        channel = Channel.objects.create(public_id="d", name="Main", type="discord", transport="discord")
        Connection.objects.create(
            channel=channel,
            cursors={name: str(day * SNOWFLAKES_PER_DAY) for name, day in cursor_days.items()},
        )
        return ChannelContext(channel, Lease(channel.pk, 0), {}, {})

    cursors = Cursors(await run_in_database_thread(create_context))
    await cursors.record_full_backfill(100 * SNOWFLAKES_PER_DAY, "home")
    assert (await run_in_database_thread(Connection.objects.get)).cursors.keys() == {
        "since",
        "home",
        "recent",
    }
    assert cursors.get_backfill_start("old") == cursors.get_cursor("since") > 99 * SNOWFLAKES_PER_DAY
