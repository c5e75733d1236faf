"""Runs a WeChat transport as the bridge runtime does, with an in-memory `TransportContext`."""

import asyncio
import itertools
from contextlib import asynccontextmanager

from bridges.transport import Outbound
from tests.support.waiting import async_wait_until

_nonces = itertools.count()


def build_transport(spec, context, settings):
    defaults = {name: field.initial for name, field in spec.form().fields.items()}
    form = spec.form(defaults | settings)
    assert form.is_valid(), form.errors
    return spec.build_transport(form.cleaned_data, context)


def build_outbound(address, content):
    return Outbound(address, content, nonce=f"nonce{next(_nonces)}")


@asynccontextmanager
async def run_listener(transport, context, connects=True):
    """Yield the `listen()` task. If `connects` is true, first wait until it reports a connection."""
    initial_count = len(context.connections)
    task = asyncio.create_task(transport.listen())
    try:
        if connects:
            await async_wait_until(lambda: len(context.connections) > initial_count or task.done())
            assert len(context.connections) > initial_count, task.exception()
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])


async def wait_for_inbound(context, count):
    await async_wait_until(lambda: len(context.received) >= count)
    return context.received
