"""Runs the real services on a background thread, so that a synchronous test can drive and inspect them."""

import asyncio
import threading
from contextlib import ExitStack

from django.db import transaction

from bridges.actions.places import refresh_places
from bridges.configuration.importer import import_channel
from bridges.models import Channel
from bridges.runtime.service import run_channels
from bridges.status import get_status
from chat.agents.actions import save_agent
from chat.dispatch.actions import begin_step, claim_turns, finish_turn
from chat.dispatch.permissions import PermissionDecision
from chat.inbound.actions import IncomingMessage, receive_message
from chat.models import Agent, Delivery, Message, Place, Step, Turn
from chat.runtime.supervisor import cancel_tasks
from chat.services import run_dispatch_services
from chat.stream.authors import Author
from chat.turns.actions import TurnOutcome
from tests.support.waiting import wait_until

SERVICES = {"dispatch": run_dispatch_services, "bridges": run_channels, "more bridges": run_channels}


class ServiceHarness(ExitStack):
    def __init__(self, settings, model):
        super().__init__()
        self._settings = settings
        self._tasks = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        save_agent(
            Agent(name="scripted", type="model", base_url=model.base_url, model=model.name), model.api_key
        )

    def __exit__(self, *exc_info):
        self.stop(*self._tasks)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        return super().__exit__(*exc_info)

    def start(self, *names):
        async def create_tasks():
            self._tasks.update({name: asyncio.create_task(SERVICES[name]()) for name in names})

        asyncio.run_coroutine_threadsafe(create_tasks(), self._loop).result()

    def stop(self, *names):
        tasks = [self._tasks.pop(name) for name in names]
        asyncio.run_coroutine_threadsafe(cancel_tasks(tasks), self._loop).result(30)
        assert all(task.cancelled() for task in tasks), [task.exception() for task in tasks]

    def open(self, platform_class):
        """Start the fake server of `platform_class`, and return the platform."""
        platform = platform_class(self.enter_context(platform_class.fake_class()))
        platform.configure_url(self._settings)
        return platform

    def add(self, platform, **options):
        """Import a channel for `platform`, and store its login if it needs one."""
        with transaction.atomic():
            channel = import_channel({"id": platform.name, **platform.entry, **options})
            platform.sign_in(channel)
            refresh_places(channel)
        return channel

    def connect(self, platform_class, **options):
        """Start a platform with a channel, and return the platform once `platform.channel` is connected."""
        platform = self.open(platform_class)
        platform.channel = self.add(platform, **options)
        if "bridges" not in self._tasks:
            self.start("bridges")
        wait_for_channel_state(platform.channel, "connected")
        return platform

    def restart(self, channel):
        self.stop("bridges")
        self.start("bridges")
        wait_for_channel_state(channel, "connected")


def get_channel_status(channel):
    return get_status(Channel.objects.get(pk=channel.pk))


def wait_for_channel_state(channel, *states):
    wait_until(lambda: get_channel_status(channel).state in states)
    return get_channel_status(channel)


def get_user_texts():
    """Return the texts of all stored user messages, oldest first."""
    return list(Message.objects.filter(role="user").order_by("pk").values_list("text", flat=True))


def get_delivery_states():
    return list(Delivery.objects.order_by("pk").values_list("state", flat=True))


def wait_for_sent_deliveries(count):
    wait_until(lambda: get_delivery_states() == ["sent"] * count)


def send_panel_message(text):
    return receive_message(IncomingMessage(Place.get_panel(), Author("ada", owner=True), text))[0]


# Helpers for tests that run no dispatcher and simulate the agent's steps directly.


def claim_next_turn():
    return wait_until(lambda: claim_turns("test", ()))[0].turn


def request_approval(turn, command="rm -r build"):
    step = Step(tool="bash", title=command[:200], arguments="{}")
    return begin_step(turn, step, PermissionDecision.ASK, f"```\n{command}\n```")


def complete_turn(turn, text, **fields):
    finish_turn(turn, TurnOutcome(Turn.State.DONE, text, **fields))
