"""Kills processes at random times while injecting platform and model errors. See docs/reliability.md."""

import math
import os
import random
import time
from collections import Counter
from contextlib import ExitStack

from tests.superchat.crash_run.delivery_checker import DeliveryChecker
from tests.superchat.crash_run.places import build_places
from tests.support.installation import build_model_entry
from tests.support.platforms import (
    WECHAT_PLATFORMS,
    DiscordGateway,
    configure_platform_urls,
    connect_platforms,
)
from tests.support.waiting import wait_until

MESSAGE_COUNT = int(os.environ.get("CRASH_MESSAGES", 48))
KILL_COUNT = int(os.environ.get("CRASH_KILLS", 4))
SEED = int(os.environ.get("CRASH_SEED", 1))
ERRORS_PER_MESSAGE = 0.15  # Raised for a run that is too short to inject every kind of error.
MAX_GAP_SECONDS = 0.3
DRAIN_TIMEOUT_SECONDS = 180 + MESSAGE_COUNT
RUN_TIMEOUT_SECONDS = 3 * DRAIN_TIMEOUT_SECONDS + 30 * KILL_COUNT


def cycle_shuffled(rng, items):
    """Yield `items` forever, reshuffled after each full pass."""
    while True:
        yield from rng.sample(items, len(items))


class CrashRun:
    def __init__(self, installation, model, processes, places):
        self._installation, self._processes, self._places = installation, processes, places
        self._panel, *self._bridged_places = places
        self._random = random.Random(SEED)
        self._checker = DeliveryChecker(model, self._random)
        self._kill_targets = cycle_shuffled(self._random, processes)
        self._sender_cycle = cycle_shuffled(
            self._random, [place for place in places for _ in range(place.weight // 5)]
        )
        injectors = [injector for place in places for injector in place.error_injectors]
        self._error_injectors = cycle_shuffled(self._random, injectors)
        self._errors_per_message = max(ERRORS_PER_MESSAGE, len(injectors) / MESSAGE_COUNT)
        self._sent_count = self.injected_error_count = 0

    def start(self):
        for process in self._processes:
            process.start()
        wait_until(lambda: set(self._get_channel_states().values()) == {"connected"}, 60)
        self._panel.connect()

    def send_and_kill(self, message_count):
        """Send `message_count` messages, some before a process is killed and the rest while it is down."""
        target, count_before_kill = (
            next(self._kill_targets),
            self._random.randint(message_count // 2, message_count),
        )
        for _ in range(count_before_kill):
            self._send_with_errors()
            time.sleep(self._random.random() * MAX_GAP_SECONDS)
        target.kill()
        for place in self._places:
            if place.type in target.served_types:
                place.record_kill()
        for _ in range(message_count - count_before_kill):
            self._send_with_errors()
        target.start()
        if self._panel.type in target.served_types:
            self._panel.connect()

    def _send_with_errors(self):
        self._sent_count += 1
        while self.injected_error_count < int(self._sent_count * self._errors_per_message):
            self.injected_error_count += 1
            next(self._error_injectors)()
        self._send_message(next(self._sender_cycle))

    def _send_message(self, place):
        place.simulate_message(self._checker.create_message(place.max_parts))

    def _get_channel_states(self):
        return {channel["id"]: channel["state"] for channel in self._installation.get("channels")["channels"]}

    def drain(self):
        while blocked_places := self._wait_for_deliveries():
            for place in blocked_places:
                self._send_message(place)  # WeChat blocks deliveries until the user sends a message.
        wait_until(lambda: self._get_delivery_states() == {"sent"}, DRAIN_TIMEOUT_SECONDS)

    def _wait_for_deliveries(self):
        """Wait until all posts have arrived or some places are blocked, and return the blocked places."""
        expected_count = 2 * sum(len(place.sent_texts) for place in self._places)
        wait_until(
            lambda: self._installation.get("health")["messages"] >= expected_count or time.sleep(0.2),
            DRAIN_TIMEOUT_SECONDS,
        )
        self._read_stream()
        self._checker.check_stream(self._places)

        def poll_deliveries():
            time.sleep(0.2)
            states = self._get_channel_states()
            incomplete_places = [
                place for place in self._bridged_places if self._checker.compare_posts(place)[0]
            ]
            blocked_places = [place for place in incomplete_places if states.get(place.name) == "holding"]
            return [blocked_places] if blocked_places or not incomplete_places else None

        return wait_until(poll_deliveries, DRAIN_TIMEOUT_SECONDS)[0]

    def _read_stream(self):
        page = self._installation.get("chat", limit=200)
        self._checker.stream = page["messages"]
        while page["hasOlder"]:
            page = self._installation.get("chat", limit=200, before=page["olderCursor"])
            self._checker.stream[:0] = page["messages"]

    def _get_delivery_states(self):
        self._read_stream()
        return {
            delivery["state"]
            for message in self._checker.stream
            for delivery in message.get("deliveries", ())
        }

    def check(self):
        """Verify the stream and the posts, and return the statistics of each place."""
        self._checker.check_stream(self._places)
        counts = {}
        for place in self._places:
            kinds = Counter(outcome.get("kind") or "answer" for outcome in self._checker.get_outcomes(place))
            counts[place.name] = {"messages": len(place.sent_texts), **kinds}
        for place in self._bridged_places:
            kill_count = len(place.post_counts_at_kills)
            counts[place.name] |= {
                "posts": len(place.posts),
                "kills": kill_count,
                **self._checker.check_posts(place),
            }
        return counts


def execute_crash_run(machines, model, processes, kill_count):
    """Run the crash test and print its statistics. The panel's socket connects to `machines[0]`."""
    installation = machines[0]
    with ExitStack() as stack:
        platforms = [
            platform_class(stack.enter_context(platform_class.fake_class()))
            for platform_class in (DiscordGateway, *WECHAT_PLATFORMS)
        ]
        for machine in machines:
            stack.callback(machine.close)
            configure_platform_urls(machine, platforms)
        connect_platforms(installation, platforms, agents=[build_model_entry(model)])
        places = build_places(installation, *platforms)
        stack.enter_context(places[0])
        run = CrashRun(installation, model, processes, places)

        run.start()
        for _ in range(kill_count):
            run.send_and_kill(math.ceil(MESSAGE_COUNT / kill_count))
        run.drain()

        print(f"\n{len(processes)} processes, {kill_count} kills, {run.injected_error_count} platform errors")
        for name, counts in run.check().items():
            print(f"{name}: {counts}")
