from typing import Any

from django.core.management.base import BaseCommand

from chat.feed.relay import run_relay
from chat.runtime.supervisor import run_until_signalled
from chat.services import run_dispatch_services


class Command(BaseCommand):
    help = "Run the dispatch service as its own process, beside `serve --no-dispatch`."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write("Dispatching. Stop with Ctrl-C.")
        self.stdout.flush()
        run_until_signalled(run_relay, run_dispatch_services)
