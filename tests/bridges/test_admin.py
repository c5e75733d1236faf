"""The channel and sender admin pages, tested by posting their forms."""

from dataclasses import replace

import pytest
from django.db import connection

from bridges.configuration.importer import import_channel
from bridges.models import Channel, Sender
from bridges.registry import SPECS
from bridges.transport import SetupReport
from chat.models import Secret
from tests.support.platforms import DiscordGateway
from tests.support.service_harness import get_user_texts, wait_for_channel_state
from tests.support.waiting import wait_until

CHANNELS_URL, SENDERS_URL = "/admin/bridges/channel/", "/admin/bridges/sender/"


@pytest.fixture
def discord(harness):
    return harness.open(DiscordGateway)


@pytest.fixture
def submit_form(owner_client):
    def submit(url, **overrides):
        """Load the form at `url`, post it with `overrides`, and return the HTML of the resulting page."""
        form = owner_client.get(url).context["adminform"].form
        data = {field.name: field.value() for field in form} | overrides
        data = {name: value for name, value in data.items() if value is not None and value is not False}
        return owner_client.post(url, data, follow=True).text

    return submit


def build_discord_form_data(discord):
    transport_fields = {"discord-channel": discord.channel_id, "discord-bot_token": discord.token}
    return {"name": "Main", "public_id": "d", "transport": "discord", **transport_fields}


def get_change_url():
    return f"{CHANNELS_URL}{Channel.objects.get().pk}/change/"


def test_a_new_channel_is_checked_starts_immediately_and_shows_its_pairing_code(
    harness, discord, submit_form, owner_client
):
    harness.start("bridges")
    discord.deny_permission("ATTACH_FILES")
    page = submit_form(f"{CHANNELS_URL}add/", **build_discord_form_data(discord))
    assert "Superbot" in page and "oauth2/authorize" in page and "Attach Files" in page

    channel = Channel.objects.get()
    wait_for_channel_state(channel, "connected", "limited")
    for url in (CHANNELS_URL, get_change_url()):
        page = owner_client.get(url).text
        assert channel.pairing_code in page and discord.token not in page

    assert "Check the set-up" in page

    discord.grant_permission("ATTACH_FILES")
    assert (
        "nothing missing" in owner_client.post(f"{CHANNELS_URL}{channel.pk}/check_setup/", follow=True).text
    )


def test_the_setup_check_runs_outside_any_transaction(discord, submit_form, monkeypatch):
    def check_setup(settings):
        return SetupReport(account=f"in a transaction: {connection.in_atomic_block}")

    monkeypatch.setitem(SPECS, "discord", replace(SPECS["discord"], check_setup=check_setup))
    assert "in a transaction: False" in submit_form(f"{CHANNELS_URL}add/", **build_discord_form_data(discord))


def test_a_blank_secret_field_keeps_the_stored_value_unless_it_is_cleared(discord, submit_form):
    submit_form(
        f"{CHANNELS_URL}add/",
        **build_discord_form_data(discord),
        **{"discord-webhook_url": discord.webhook_url},
    )
    submit_form(get_change_url(), name="Renamed")
    assert Channel.objects.get(name="Renamed").decrypt_settings()["bot_token"] == discord.token

    submit_form(get_change_url(), **{"discord-bot_token-clear": "on"})
    assert Channel.objects.get().decrypt_secrets() == {"webhook_url": discord.webhook_url}


def test_only_the_selected_transport_is_validated_and_no_secret_is_redisplayed(discord, submit_form):
    page = submit_form(
        f"{CHANNELS_URL}add/", **build_discord_form_data(discord) | {"discord-channel": "general"}
    )
    assert "errorlist" in page and discord.token not in page
    assert not Channel.objects.exists()

    submit_form(
        f"{CHANNELS_URL}add/", name="W", public_id="w", transport="ilink", **{"discord-poll_seconds": "soon"}
    )
    assert (Channel.objects.get().type, Channel.objects.get().options) == (
        "wechat",
        {"channel_version": "2.4.9"},
    )


def test_mirroring_into_a_non_private_group_shows_a_warning(discord, submit_form):
    assert "not private" in submit_form(
        f"{CHANNELS_URL}add/", **build_discord_form_data(discord), mirror="on"
    )
    assert "not private" not in submit_form(get_change_url(), private="on")


def test_a_waiting_sender_is_allowed_with_one_click(harness, owner_client):
    discord = harness.connect(DiscordGateway)
    discord.simulate_message("hello", user_id="66", name="<b>bob</b>")
    sender = wait_until(Sender.objects.filter(role="waiting").first)
    page = owner_client.get(SENDERS_URL, {"role__exact": "waiting", "q": "bob"}).text
    allow_url = f"{SENDERS_URL}{sender.pk}/allow/"
    assert allow_url in page and "<b>bob" not in page
    assert owner_client.get(allow_url).status_code == 405

    owner_client.post(allow_url)
    discord.simulate_message("hello again", user_id="66")
    wait_until(lambda: get_user_texts() == ["hello again"])


def test_a_sender_is_validated_and_a_new_owner_replaces_the_old(discord, submit_form):
    channel = import_channel({"id": "d", **discord.entry})
    assert "not a user id" in submit_form(f"{SENDERS_URL}add/", channel=channel.pk, external_id="bob")
    assert "already exists" in submit_form(
        f"{SENDERS_URL}add/", channel=channel.pk, external_id=discord.user_id
    )
    submit_form(f"{SENDERS_URL}add/", channel=channel.pk, external_id="8", role="owner")
    assert dict(Sender.objects.values_list("external_id", "role")) == {"7": "waiting", "8": "owner"}

    name_only_sender = Sender.objects.create(channel=channel, external_id="Alice", is_name_only=True)
    assert "guest at most" in submit_form(f"{SENDERS_URL}{name_only_sender.pk}/change/", role="approver")


def test_deleting_from_the_list_removes_the_channels_secrets(discord, owner_client):
    channel = import_channel({"id": "d", **discord.entry})
    action_data = {"action": "delete_selected", "_selected_action": channel.pk}
    assert "messages stay" in owner_client.post(CHANNELS_URL, action_data).text
    owner_client.post(CHANNELS_URL, action_data | {"post": "yes"})
    assert not Channel.objects.exists()
    assert Secret.objects.count() == 1  # The agent's API key.
