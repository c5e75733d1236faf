import os
from typing import Any

from django.core.management import CommandError, call_command
from django.core.management.commands import runserver
from django.utils import autoreload


class Command(runserver.Command):
    help = "Run the panel and the dispatch service, and restart when the code changes. Channels are left out."
    addr: str
    port: str

    def inner_run(self, *args: Any, **options: Any) -> None:
        autoreload.raise_last_exception()
        self.check()
        try:
            call_command("serve", host=self.addr, port=int(self.port), no_bridges=True)
        except CommandError as error:
            self.stderr.write(str(error))
            os._exit(1)  # The reloader runs this in a thread, where `sys.exit` ends only the thread.
