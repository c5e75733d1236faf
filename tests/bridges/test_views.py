"""The panel's list of channels, and its WeChat login."""

import pytest

from bridges.models import Channel, Connection
from bridges.registry import SPECS
from bridges.transport import SupportsLogin
from chat.models import Secret
from tests.fakes.transport_context import RecordingContext
from tests.support.platforms import Bro, DiscordGateway, FileHelper, ILink
from tests.support.service_harness import get_delivery_states, wait_for_sent_deliveries
from tests.support.waiting import wait_until

API_PREFIX = "/super-chat/api/"


class PanelClient:
    def __init__(self, client):
        self.client = client

    def post(self, endpoint, **body):
        return self.client.post(API_PREFIX + endpoint, body, content_type="application/json")

    def wait_for_channel(self, **expected_fields):
        """Wait until the API's only channel has `expected_fields`, and return that channel."""

        def find_matching_channel():
            (channel,) = self.client.get(API_PREFIX + "channels").json()["channels"]
            return channel if expected_fields.items() <= channel.items() else None

        return wait_until(find_matching_channel)


@pytest.fixture
def panel(harness, owner_client):
    return PanelClient(owner_client)


def test_starting_a_wechat_login_creates_a_channel_and_signs_in_with_a_pin(dispatch_harness, panel):
    wechat = dispatch_harness.open(ILink)
    dispatch_harness.start("bridges")
    assert panel.post("wechat/start").json() == {"ok": True, "result": "started", "id": "ilink"}
    assert panel.wait_for_channel(state="scan", canSignIn=True)["qr"].startswith("data:image/svg+xml")
    panel.post("wechat/start")
    assert panel.post("wechat/pin", id="ilink", pin="4821").status_code == 400

    wechat.scan(pin="4821")
    panel.wait_for_channel(needsPin=True)
    assert panel.post("wechat/pin", id="ilink", pin="abc").status_code == 400
    for _ in range(2):
        panel.post("wechat/pin", id="ilink", pin="1111")
        wait_until(lambda: not Connection.objects.get().pin)
        panel.wait_for_channel(needsPin=True, detail="That PIN was wrong.")
    panel.post("wechat/pin", id="ilink", pin="48 21")
    assert panel.wait_for_channel(ok=True, qr="", needsPin=False)["account"]

    assert panel.post("wechat/start", id="ilink").json()["result"] == "running"
    dispatch_harness.restart(Channel.objects.get())
    wechat.simulate_message("hello")
    wait_for_sent_deliveries(1)
    assert len(wechat.get_request_bodies("get_bot_qrcode")) == 1
    assert wechat.token not in str(Connection.objects.values().get())


def test_a_login_starts_only_on_request_and_an_expired_qr_code_is_reported(harness, panel):
    wechat = harness.open(ILink)
    harness.add(wechat)
    Connection.objects.update(credentials=None)
    harness.start("bridges")
    assert panel.wait_for_channel(state="signed-out")["remedy"]
    assert wechat.calls == []

    wechat.login_statuses += ["expired"] * 3
    panel.post("wechat/start")
    assert "expired" in panel.wait_for_channel(state="signed-out", qr="")["detail"]


def test_signing_out_deletes_the_credentials_and_signing_in_releases_held_replies(dispatch_harness, panel):
    wechat = dispatch_harness.connect(FileHelper)
    wechat.reject_next()
    wechat.simulate_message("hello")
    wait_until(lambda: get_delivery_states() == ["held"])
    panel.post("wechat/logout", id=wechat.name)
    assert "ban" in panel.wait_for_channel(state="signed-out", account="")["loginWarning"]
    assert Secret.objects.count() == 1  # The agent's API key.

    panel.post("wechat/start", transport="filehelper")
    wechat.scan()
    wait_for_sent_deliveries(1)
    assert wechat.texts == ["echo: hello"]


def test_the_daemons_own_qr_code_is_shown(harness, panel):
    wechat = harness.connect(Bro)
    wechat.sign_out()
    assert panel.wait_for_channel(state="scan", canSignIn=False)["qr"]
    assert panel.post("wechat/logout", id=wechat.name).status_code == 400
    wechat.scan()
    panel.wait_for_channel(ok=True, qr="")


def test_the_channel_list_shows_the_pairing_code_and_waiting_senders_but_no_secret(harness, panel):
    discord = harness.connect(DiscordGateway, ownerUserId="")
    discord.simulate_message("hello")
    channel_json = panel.wait_for_channel(
        waitingSenders=1, pairingCode=discord.channel.pairing_code, account="Superbot"
    )
    assert discord.token not in str(channel_json)
    assert panel.client.get(channel_json["adminUrl"]).status_code == 200
    transports = panel.client.get(API_PREFIX + "channels").json()["wechatTransports"]
    has_warning = {transport["name"]: bool(transport["warning"]) for transport in transports}
    assert has_warning == {"ilink": False, "filehelper": True, "wechat-bro": True}


def test_invalid_requests_are_rejected(panel, client):
    assert panel.post("wechat/start", transport="discord").status_code == 400
    assert panel.post("wechat/start", id="nothing").status_code == 404
    assert panel.post("wechat/logout").status_code == 400
    assert client.get(API_PREFIX + "channels", headers={"host": "localhost"}).status_code == 401
    assert not Channel.objects.exists()


@pytest.mark.parametrize("name", ["ilink", "filehelper", "wechat-bro"])
def test_supports_login_matches_the_transports_protocol(name):
    spec = SPECS[name]
    settings = {setting: field.initial for setting, field in spec.form().fields.items()}
    assert spec.supports_login == isinstance(
        spec.build_transport(settings, RecordingContext()), SupportsLogin
    )
