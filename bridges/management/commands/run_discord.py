from functools import partial
from typing import Any

from django.core.management.base import BaseCommand
from django.utils.translation import gettext as _

from bridges.models import Channel
from bridges.runtime.service import run_channels
from chat.feed.relay import run_relay
from chat.runtime.supervisor import run_until_signalled


class Command(BaseCommand):
    help = "Run the Discord channels as their own process, beside `serve --no-bridges`."

    def handle(self, *args: Any, **options: Any) -> None:
        if not Channel.objects.filter(type="discord", enabled=True).exists():
            self.stdout.write(_("No Discord channel is enabled. Add one in the admin, and it starts here."))
        self.stdout.write(_("Running Discord. Stop with Ctrl-C."))
        self.stdout.flush()
        run_until_signalled(run_relay, partial(run_channels, ["discord"]))
