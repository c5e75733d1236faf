"""The real server starts without its secret.key."""

from contextlib import ExitStack

import pytest

from tests.superchat.access.test_access import sign_in
from tests.support.installation import build_model_entry
from tests.support.platforms import DiscordGateway, FileHelper, ILink, connect_platforms
from tests.support.waiting import wait_until


@pytest.fixture
def platforms(stopped_installation):
    """The platforms whose channels store a secret."""
    with ExitStack() as stack:
        yield [
            platform_class(stack.enter_context(platform_class.fake_class()))
            for platform_class in (DiscordGateway, ILink, FileHelper)
        ]
        stopped_installation.close()


def test_history_is_intact_unreadable_secrets_are_reported_and_reentering_them_recovers(
    stopped_installation, model, platforms
):
    installation, (discord, *wechats) = stopped_installation, platforms

    def get_channels():
        return installation.get("channels")["channels"]

    connect_platforms(installation, platforms, agents=[build_model_entry(model)])
    installation.start().wait_for_reply(installation.send("before"))
    wait_until(lambda: all(channel["ok"] for channel in get_channels()))
    history = installation.get_messages()
    installation.stop()

    (installation.home / "secret.key").unlink()
    discord.simulate_message("meanwhile")
    assert installation.start().get_messages() == history
    failure = installation.wait_for_reply(message_id := installation.send("after"))
    assert (failure["status"], "secret.key has changed" in failure["text"]) == ("failed", True)
    wait_until(lambda: ["secret.key" in str(channel) for channel in get_channels()] == [True] * 3)
    assert "secret.key cannot read" in installation.run("doctor", check=False).stdout
    browser = sign_in(installation)[0]
    for object_path in ("chat/agent/1", *(f"bridges/channel/{channel_id}" for channel_id in (1, 2, 3))):
        assert (
            browser.get(f"{installation.url}/admin/{object_path}/change/", allow_redirects=False).status_code
            == 200
        )

    installation.configure(
        agents=[build_model_entry(model)], channels=[{"id": discord.name, "botToken": discord.token}]
    )
    for wechat in wechats:
        installation.post("wechat/start", id=wechat.name)
        wechat.scan()
    wait_until(lambda: all(channel["ok"] for channel in get_channels()))
    installation.post("chat/retry", id=message_id)
    assert wait_until(lambda: installation.get_replies(message_id)[1:])[0]["text"] == "echo: after"
    assert wait_until(lambda: discord.texts) == ["echo: meanwhile"]
    assert "secret.key" not in installation.run("doctor", check=False).stdout
