"""Scaling with the number of messages that arrive at once."""

import json
import time

from benchmarks.harness import (
    SESSION_COUNT,
    TIMEOUT_SECONDS,
    build_send_frame,
    build_session_topics,
    create_installation,
    receive_message,
)
from benchmarks.instant_model import REPLY, run_instant_model
from benchmarks.platforms import WECHAT_FAKES, add_discord, add_wechat, connect_channels, run_fast_discord
from benchmarks.scaling.case import Timings, count_messages_containing, with_sizes
from tests.support.installation import build_model_entry
from tests.support.waiting import wait_until


@with_sizes(1_000, 10_000, "messages")
def measure_discord_backlog(size: int) -> Timings:
    """Messages sent while Superchat is stopped, spread over topics: a session queues at most 1,000 turns."""
    with run_instant_model() as model, run_fast_discord() as discord:
        agent = build_model_entry(model)
        with create_installation(agents=[agent], topics=build_session_topics(agent)) as installation:
            add_discord(installation, discord)
            connect_channels(installation.start())
            discord.simulate_message("hello")
            wait_until(discord.get_texts)
            installation.stop()
            message_ids = [
                discord.simulate_message(f"@s{index % SESSION_COUNT} hello", live=False)
                for index in range(size)
            ]
            start_time = time.perf_counter()
            installation.start()
            while installation.get("health")["messages"] < 2 * (size + 1):
                assert time.perf_counter() - start_time < TIMEOUT_SECONDS
                time.sleep(0.25)
            yield "Discord: a backlog, read and answered", time.perf_counter() - start_time
            assert count_messages_containing(installation, REPLY) == size + 1
            # Discord allows 50 requests per second, so only the first replies have been posted so far.
            answered_ids = [post["message_reference"]["message_id"] for post in discord.get_posts()[1:]]
            assert answered_ids and len(set(answered_ids) & set(message_ids)) == len(answered_ids)


@with_sizes(100, 1_000, "messages")
def measure_bursts(size: int) -> Timings:
    """Time until all messages are stored. WeChat replies are rate-limited, so they are not timed."""
    with create_installation() as installation, installation.start().socket() as socket:
        start_time = time.perf_counter()
        for index in range(size):
            socket.send(json.dumps(build_send_frame(f"message {index}")))
        while receive_message(socket, "user")["text"] != f"message {size - 1}":
            pass
        yield "Socket: a burst, stored", time.perf_counter() - start_time
        assert installation.get("health")["messages"] >= size
    for transport, fake_class in WECHAT_FAKES.items():
        with fake_class() as wechat, create_installation() as installation:
            add_wechat(installation, transport, wechat)
            connect_channels(installation.start())
            with installation.socket() as socket:
                start_time, pending_texts = time.perf_counter(), {f"message {index}" for index in range(size)}
                for text in pending_texts:
                    wechat.simulate_message(text)
                while pending_texts:
                    pending_texts.discard(receive_message(socket, "user")["text"])
                yield f"WeChat `{transport}`: a burst, stored", time.perf_counter() - start_time
