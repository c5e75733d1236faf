"""Runs the example transport from docs/adding-a-platform.md."""

import asyncio
import re

import pytest
from aiohttp import web
from django import forms

from bridges.actions.channels import save_channel
from bridges.configuration.forms import ChannelForm, build_transport_fields
from bridges.configuration.importer import import_channel
from bridges.models import Channel
from bridges.registry import SPECS
from chat.utils.errors import InvalidRequestError
from tests.fakes.loopback import LoopbackServer
from tests.support.installation import ROOT
from tests.support.service_harness import wait_for_channel_state, wait_for_sent_deliveries


class FakePigeon(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.posts = []

    def simulate_message(self, text, sender="u1"):
        self.posts.append({"id": str(len(self.posts) + 1), "from": sender, "name": sender, "text": text})
        return self.posts[-1]

    def build_application(self):
        async def handle_hello(request):
            return web.json_response({"account": "bot", "latest": str(len(self.posts))})

        async def list_posts(request):
            while not (posts := self.posts[int(request.query["after"]) :]):
                await asyncio.sleep(0.01)
            return web.json_response(posts)

        async def create_post(request):
            return web.json_response(self.simulate_message((await request.json())["text"], "bot"))

        application = web.Application()
        application.add_routes(
            [web.get("/hello", handle_hello), web.get("/posts", list_posts), web.post("/posts", create_post)]
        )
        return application


@pytest.fixture(autouse=True)
def example_spec(monkeypatch):
    namespace = {}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/adding-a-platform.md").read_text(), re.S)[1],
        namespace,
    )
    spec = namespace["SPEC"]
    monkeypatch.setitem(SPECS, "pigeon", spec)
    transport_field = forms.ChoiceField(choices=[(name, name) for name in SPECS])
    fields = ChannelForm.base_fields | build_transport_fields(spec) | {"transport": transport_field}
    monkeypatch.setattr(ChannelForm, "base_fields", fields)


def test_a_saved_token_is_not_sent_to_another_server(db):
    entry = {"id": "p", "type": "pigeon", "server": "http://127.0.0.1:9", "room": "loft", "apiToken": "grain"}
    import_channel(entry)
    assert import_channel({"id": "p", "room": "attic"}).decrypt_settings()["api_token"] == "grain"
    with pytest.raises(InvalidRequestError, match=r"^apiToken: The address has changed"):
        import_channel({"id": "p", "server": "http://127.0.0.1:10"})
    assert import_channel(entry | {"server": "http://127.0.0.1:10"}).options["server"].endswith(":10")


def test_the_example_transport_pairs_and_replies(dispatch_harness):
    pigeon = dispatch_harness.enter_context(FakePigeon())
    channel = Channel(public_id="p", name="Loft", transport="pigeon")
    save_channel(channel, {"server": pigeon.url, "room": "loft", "api_token": "grain"})
    dispatch_harness.start("bridges")
    wait_for_channel_state(channel, "connected")

    pigeon.simulate_message(channel.pairing_code)
    pigeon.simulate_message("**coo**")
    wait_for_sent_deliveries(2)
    assert pigeon.posts[-1]["text"] == "echo: coo"
