"""A common interface to each transport and its fake server, for the tests that all transports must pass."""

from types import SimpleNamespace

from bridges.actions.channels import store_login
from bridges.models import Connection
from tests.fakes.discord import FakeDiscord
from tests.fakes.filehelper import FakeFileHelper
from tests.fakes.ilink import FakeILink
from tests.fakes.wechat_bro import FakeWeChatBro


class Platform:
    """Delegates undefined attributes, such as `simulate_message` and `replay`, to the fake server."""

    def __init__(self, fake):
        self.fake = fake

    def __getattr__(self, name):
        return getattr(self.fake, name)

    def sign_in(self, channel):
        pass


class DiscordPolling(Platform):
    fake_class, name, gateway = FakeDiscord, "discord-polling", False

    def configure_url(self, settings):
        settings.DISCORD_API_URL = self.api_url

    @property
    def entry(self):
        connection_options = {"botToken": self.token, "gateway": self.gateway, "pollSeconds": 0.03}
        return {
            "type": "discord",
            "channel": self.channel_id,
            "ownerUserId": self.user_id,
            **connection_options,
        }

    @property
    def texts(self):
        return self.get_texts()

    @property
    def files(self):
        return self.get_files()

    def simulate_file(self, name, data):
        return self.simulate_message("", files={name: data})

    def simulate_unsized_file(self, data):
        """Send an attachment whose real size is known only after the download."""
        [attachment] = self.guild_state.store_attachments(self.url, [("image.jpg", data)])
        return self.simulate_message("", attachments=[attachment | {"size": 1}])

    def simulate_sticker(self):
        return self.simulate_message("", sticker_items=[{"id": "5", "name": "wave", "format_type": 1}])

    def replay_all(self):
        for message in self.guild_state.get_history(self.channel_id):
            self.replay(message["id"])

    def revoke_credentials(self):
        self.fake.token = "fake.another"
        self.close_gateway(4004)


class DiscordGateway(DiscordPolling):
    name, gateway = "discord-gateway", True


class WeChat(Platform):
    def configure_url(self, settings):
        setattr(settings, f"{self.name.upper()}_URL", self.url)

    @property
    def entry(self):
        return {"type": "wechat", "transport": self.name}

    def sign_in(self, channel):
        store_login(Connection.objects.get(channel=channel), self.credentials)

    def replay_all(self):
        self.replay()

    def revoke_credentials(self):
        self.sign_out()


class ILink(WeChat):
    fake_class, name = FakeILink, "ilink"

    def simulate_unsized_file(self, data):
        return self.simulate_item({"type": 2, "image_item": {"media": self.store_blob(data)}})


class FileHelper(WeChat):
    fake_class, name = FakeFileHelper, "filehelper"

    @property
    def entry(self):
        return {**super().entry, "replyPrefix": ""}

    def simulate_unsized_file(self, data):
        return self.simulate_image(data)


class Bro(WeChat):
    fake_class, name = FakeWeChatBro, "wechat-bro"

    def configure_url(self, settings):
        pass

    @property
    def entry(self):
        daemon_options = {"wechatDaemon": self.settings["wechat_daemon"], "dataFolder": str(self.directory)}
        return {**super().entry, **daemon_options}

    def simulate_unsized_file(self, data):
        return self.simulate_file("image.jpg", data)


DISCORD_PLATFORMS = [DiscordPolling, DiscordGateway]
WECHAT_PLATFORMS = [ILink, FileHelper, Bro]
PLATFORMS = [*DISCORD_PLATFORMS, *WECHAT_PLATFORMS]

SIGN_IN_SCRIPT = """
from bridges.actions.channels import store_login
from bridges.actions.places import refresh_places
from chat.runtime.actions import action

@action
def sign_in(logins):
    for name, credentials in logins.items():
        connection = Connection.objects.get(channel__public_id=name)
        store_login(connection, credentials)
        refresh_places(connection.channel)

sign_in({logins!r})
"""


def configure_platform_urls(installation, platforms):
    settings = SimpleNamespace()
    for platform in platforms:
        platform.configure_url(settings)
    installation.env |= {f"SUPERCHAT_{name}": url for name, url in vars(settings).items()}


def connect_platforms(installation, platforms, *entries, **sections):
    """Configure a signed-in channel for each of `platforms` on the stopped `installation`.

    `entries` are additional channels, or replace the channels with the same ID.
    """
    configure_platform_urls(installation, platforms)
    default_entries = [{"id": platform.name, **platform.entry} for platform in platforms]
    entries_by_id = {entry["id"]: entry for entry in (*default_entries, *entries)}
    installation.configure(channels=list(entries_by_id.values()), **sections)
    logins = {platform.name: platform.credentials for platform in platforms if isinstance(platform, WeChat)}
    if logins:
        installation.run("shell", "--command", f"exec({SIGN_IN_SCRIPT.format(logins=logins)!r}, globals())")
