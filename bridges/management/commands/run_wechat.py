import sys
from functools import partial
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils.translation import gettext as _

from bridges.configuration.login import start_login
from bridges.configuration.terminal_login import TerminalLogin
from bridges.models import Channel
from bridges.registry import get_specs
from bridges.runtime.service import run_channels
from chat.feed.relay import run_relay
from chat.runtime.supervisor import run_until_signalled
from chat.utils.errors import InvalidRequestError

CHANNEL_TYPE = "wechat"


class Command(BaseCommand):
    help = "Run the WeChat channels as their own process, and show the QR code of any that needs a login."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--id", default="", help="Enable this channel and sign it in.")
        parser.add_argument(
            "--transport",
            default="",
            choices=[spec.name for spec in get_specs(CHANNEL_TYPE)],
            help="Do that for a channel of this transport, creating one if there is none.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            self._start_logins(options["id"], options["transport"])
        except InvalidRequestError as error:
            raise CommandError(error) from None
        self.stdout.write(_("Running WeChat. Stop with Ctrl-C."))
        self.stdout.flush()
        run_until_signalled(
            run_relay, partial(run_channels, [CHANNEL_TYPE]), TerminalLogin(CHANNEL_TYPE, sys.stdout).run
        )

    def _start_logins(self, public_id: str, transport: str) -> None:
        channels = Channel.objects.filter(type=CHANNEL_TYPE)
        if public_id or transport or not channels.exists():
            start_login(CHANNEL_TYPE, public_id, transport)
        elif not channels.filter(enabled=True).exists():
            self.stdout.write(_("Every WeChat channel is disabled. Enable one in the admin or with --id."))
        else:
            for channel in channels.filter(enabled=True):
                start_login(CHANNEL_TYPE, channel.public_id)
