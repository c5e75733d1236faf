"""Helpers that write to and read from the message stream inside the test process."""

from dataclasses import replace

from chat.inbound.actions import IncomingMessage, receive_message
from chat.models import Approval, Message, Place, Turn
from chat.runtime.executors import run_in_database_thread
from chat.stream.authors import Author
from tests.support.waiting import async_wait_until

OWNER = Author("ada", "1", owner=True)
GUEST = Author("bob", "2")
APPROVER = replace(GUEST, name="cy", id="3", approver=True)


def make_place(name="phone", **settings):
    """Create a non-panel place that has no channel."""
    return Place.objects.create(key=f"test:{name}", type="test", name=name, **settings)


def send_message(text, place=None, author=OWNER, **fields):
    return receive_message(IncomingMessage(place or Place.get_panel(), author, text, **fields))[0]


async def async_send_message(text, place=None, author=OWNER, **fields):
    return await run_in_database_thread(send_message, text, place, author, **fields)


def get_replies(message):
    return list(message.replies.filter(role=Message.Role.AGENT).order_by("pk"))


async def wait_for_reply(message, number=1):
    return (await async_wait_until(lambda: get_replies(message)[number - 1 :]))[0]


async def request_reply(text, place=None, author=OWNER, **fields):
    return await wait_for_reply(await async_send_message(text, place, author, **fields))


def get_notices():
    return list(
        Message.objects.filter(role=Message.Role.NOTICE).order_by("pk").values_list("text", flat=True)
    )


def get_turn_state(message):
    return Turn.objects.get(message=message).state


async def wait_for_approval():
    return await async_wait_until(
        lambda: Approval.objects.filter(state="pending").select_related("message").first()
    )


async def start_guest_ticket(text, place, author=GUEST, **fields):
    """Send a guest's request for a ticket, approve its start, and return the worker's reply."""
    message = await async_send_message(text, place, author, **fields)
    await async_send_message(f"allow {(await wait_for_approval()).pk}")
    return await wait_for_reply(message)
