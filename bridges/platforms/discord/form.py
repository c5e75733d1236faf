"""A Discord channel's settings."""

import re
from typing import Any

from django import forms
from django.core.validators import RegexValidator
from django.utils.translation import gettext_lazy as _

from bridges.transport import SecretField


class BotTokenField(SecretField):
    default_validators = [
        RegexValidator(r"\A[!-~]+\Z", _("A token has no spaces or accents. Copy it again from the Bot page."))
    ]

    def to_python(self, value: Any) -> str:
        return re.sub(r"(?i)^bot\s+", "", super().to_python(value) or "")


class DiscordForm(forms.Form):
    bot_token = BotTokenField(
        label=_("Bot token"),
        required=False,
        help_text=_("From the Bot page of your application in the Discord Developer Portal."),
    )
    channel = forms.CharField(
        label=_("Channel id"),
        required=False,
        validators=[RegexValidator(r"\A[1-9][0-9]{0,19}\Z", _("A channel id is a number, not a name."))],
        help_text=_(
            "Turn on Developer Mode in Discord, right-click the channel and choose Copy Channel ID. "
            "Its threads are included. Leave this empty for direct messages only."
        ),
    )
    webhook_url = SecretField(
        label=_("Webhook URL"),
        required=False,
        validators=[
            RegexValidator(r"\Ahttps?://[\w.:-]+/\S*\Z", _("Paste the whole URL, from https:// on."))
        ],
        help_text=_("Alone, it only sends. With a bot token too, the bot reads and the webhook posts."),
    )
    gateway = forms.BooleanField(
        label=_("Real time"),
        required=False,
        initial=True,
        help_text=_("Receive messages at once over Discord's Gateway. Approval buttons need it."),
    )
    poll_seconds = forms.FloatField(
        label=_("Seconds between polls"),
        initial=5,
        min_value=0.01,
        max_value=3600,
        help_text=_("How often to look for messages while real time is off or down."),
    )
    mention_only = forms.BooleanField(
        label=_("Only when mentioned"),
        required=False,
        initial=False,
        help_text=_("In the channel and its threads, answer only mentions of the bot and replies to it."),
    )
    direct_messages = forms.BooleanField(
        label=_("Direct messages"),
        required=False,
        initial=True,
        help_text=_("Also answer allowed senders who write to the bot directly."),
    )

    def clean(self) -> None:
        values = self.cleaned_data
        if self.errors or values["webhook_url"]:
            return
        if not values["bot_token"]:
            self.add_error("bot_token", _("Give a bot token, or a webhook URL to send only."))
        elif not values["channel"] and not values["direct_messages"]:
            self.add_error("channel", _("Give a channel id, or turn on direct messages."))
