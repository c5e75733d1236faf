"""Each channel has exactly one lease holder, whether one process runs or several."""

import asyncio
import subprocess
import sys

import pytest
from django.db.models import F

from bridges.actions.connections import ChannelLeaseLostError, Lease, update_cursors
from bridges.actions.outbox import store_parts
from bridges.configuration.importer import import_channel
from bridges.models import Connection
from bridges.parts import Part
from bridges.runtime.runner import run_channel
from chat.models import Message
from chat.runtime import counters
from chat.runtime.actions import action
from chat.stream.messages import post_notice
from tests.fakes.discord import FakeDiscord
from tests.fakes.ilink import FakeILink
from tests.support.installation import ROOT, build_model_entry, read_frames_until
from tests.support.platforms import DiscordGateway, DiscordPolling, FileHelper, ILink
from tests.support.service_harness import get_channel_status, wait_for_channel_state, wait_for_sent_deliveries
from tests.support.waiting import wait_until


def test_a_second_service_stands_by_and_takes_over(dispatch_harness):
    wechat = dispatch_harness.connect(ILink)
    dispatch_harness.start("more bridges")
    wechat.simulate_message("one")
    wait_for_sent_deliveries(1)
    assert len(wechat.get_request_bodies("msg/notifystart")) == 1

    dispatch_harness.stop("bridges")
    wechat.simulate_message("two")
    wait_for_sent_deliveries(2)
    assert wechat.texts == ["echo: one", "echo: two"]


def test_a_settings_change_restarts_only_its_channel_and_invalidates_the_old_lease(harness):
    changed_platform, other_platform = harness.connect(FileHelper), harness.connect(ILink)
    stale_lease = Lease(
        changed_platform.channel.pk, Connection.objects.get(channel=changed_platform.channel).epoch
    )
    import_channel({"id": changed_platform.name, "replyPrefix": ">"})
    wait_for_channel_state(changed_platform.channel, "connected")

    assert (
        changed_platform.calls.count("webwxinit"),
        len(other_platform.get_request_bodies("msg/notifystart")),
    ) == (2, 1)
    with pytest.raises(ChannelLeaseLostError):
        update_cursors(stale_lease, {"sync": "stale"})


def test_a_runner_with_a_stale_lease_sends_no_part_of_a_delivery_in_progress(harness, monkeypatch):
    ended_leases = []

    async def run_and_record_lease(lease):
        await run_channel(lease)
        ended_leases.append(lease)

    @action
    def take_over_and_begin_a_delivery():
        Connection.objects.update(epoch=F("epoch") + 1)
        notice = post_notice(Message.objects.get().place, "Mine to send.")
        store_parts(
            Lease(discord.channel.pk, Connection.objects.get().epoch), notice.deliveries.get(), [Part("x")]
        )

    monkeypatch.setattr("bridges.runtime.service.run_channel", run_and_record_lease)
    monkeypatch.setattr("bridges.runtime.runner.show_presence", lambda *_: asyncio.sleep(0))
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("hello")
    wait_until(Message.objects.exists)
    take_over_and_begin_a_delivery()
    wait_until(lambda: ended_leases or discord.texts)
    assert discord.texts == []


def test_an_idle_channel_writes_nothing(harness):
    discord = harness.connect(DiscordPolling)

    def count_polls():
        return len(discord.get_calls(f"GET /channels/{discord.channel_id}/messages"))

    wait_until(lambda: count_polls() >= 3)
    change_number, poll_count = counters.read_values()[counters.CHANGE_NUMBER], count_polls()
    wait_until(lambda: count_polls() >= poll_count + 2)
    assert counters.read_values()[counters.CHANGE_NUMBER] == change_number


def test_a_changed_secret_key_is_reported_and_fixed_by_entering_the_token_again(harness, settings):
    discord = harness.connect(DiscordGateway)
    harness.stop("bridges")
    settings.SECRET_KEY = "another key"
    harness.start("bridges")
    assert "secret.key" in wait_for_channel_state(discord.channel, "broken").detail

    import_channel({"id": discord.name, "botToken": discord.token})
    wait_until(lambda: get_channel_status(discord.channel).ok)


def test_run_discord_runs_alongside_serve_and_is_shown_as_not_running_once_killed(
    stopped_installation, model
):
    installation = stopped_installation

    def get_channel():
        return installation.get("channels")["channels"][0]

    with FakeDiscord() as discord:
        installation.env["SUPERCHAT_DISCORD_API_URL"] = discord.api_url
        entry = {"id": "d", "type": "discord", "channel": discord.channel_id, "botToken": discord.token}
        installation.configure(agents=[build_model_entry(model)], channels=[entry])
        bridge_process = installation.spawn("run_discord")
        installation.start("--no-bridges")
        wait_until(lambda: get_channel()["ok"])
        assert get_channel()["pairingCode"] in installation.log
        discord.simulate_message(get_channel()["pairingCode"])
        discord.simulate_message("@web one")
        wait_until(lambda: discord.get_texts()[1:] == ["echo: [topics: web]\none"])
        wait_until(lambda: installation.get_messages()[-1]["deliveries"][0]["state"] == "sent")

        with installation.socket() as panel:
            read_frames_until(panel, lambda frame: frame["type"] == "synced")
            bridge_process.kill()
            read_frames_until(panel, lambda frame: frame["type"] == "connections")
        assert (get_channel()["state"], get_channel()["ok"]) == ("not-running", False)
        discord.simulate_message("two")
        bridge_process = installation.spawn("run_discord")
        wait_until(lambda: discord.get_texts()[2:] == ["echo: two"])
        bridge_process.terminate()
        assert bridge_process.wait(30) == 0
        assert discord.token not in installation.log


def test_run_wechat_prints_the_qr_code_and_reads_the_pin(stopped_installation):
    output_path = stopped_installation.directory / "output"
    with FakeILink() as wechat, output_path.open("w") as log_file:
        env = stopped_installation.env | {"SUPERCHAT_ILINK_URL": wechat.url}
        command = [sys.executable, ROOT / "manage.py", "run_wechat"]
        with subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=log_file, stderr=log_file, bufsize=0
        ) as process:
            try:
                wait_until(lambda: "█" in output_path.read_text())
                wechat.scan(pin="4821")
                wait_until(lambda: "Enter the digits" in output_path.read_text())
                process.stdin.write(b"1111\n")
                wait_until(lambda: "That PIN was wrong. Enter" in output_path.read_text())
                process.stdin.write(b"4821\n")
                wait_until(lambda: "Connected" in output_path.read_text())
            finally:
                process.terminate()
                assert process.wait(30) == 0
    assert "Traceback" not in output_path.read_text() and wechat.token not in output_path.read_text()
