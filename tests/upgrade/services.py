"""The fake servers that an installation uses. A later process can restart them with the same state."""

from contextlib import ExitStack

from tests.fakes.discord import FakeDiscord
from tests.fakes.ilink import FakeILink
from tests.fakes.model import FakeModel


class Services(ExitStack):
    """`state` is an earlier result of `get_state`. The ports must match, because a home stores URLs."""

    def __init__(self, state=None):
        super().__init__()
        self.model, self.discord, self.ilink = FakeModel(), FakeDiscord(), FakeILink()
        self._ilink_inputs = []
        if state:
            self.model.port, self.ilink.port = state["model_port"], state["ilink_port"]
            self.discord.token = state["discord_token"]
            self.discord.guild_state.messages.update(state["discord_messages"])
            for text in state["ilink_inputs"]:
                self.send_by_wechat(text)
        for server in (self.model, self.discord, self.ilink):
            self.enter_context(server)

    def get_state(self):
        return {
            "model_port": self.model.port,
            "ilink_port": self.ilink.port,
            "discord_token": self.discord.token,
            "discord_messages": self.discord.guild_state.messages,
            "ilink_inputs": self._ilink_inputs,
        }

    def connect(self, installation):
        installation.env["SUPERCHAT_DISCORD_API_URL"] = self.discord.api_url
        installation.env["SUPERCHAT_ILINK_URL"] = self.ilink.url

    def send_by_wechat(self, text):
        """Send `text` with a message id and a context token that are identical after the fake restarts."""
        self._ilink_inputs.append(text)
        context_token = self.ilink.credentials["context_tokens"][self.ilink.owner_id]
        self.ilink.simulate_message(text, message_id=len(self._ilink_inputs), context_token=context_token)
