from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from chat.runtime.supervisor import Service
lazy from bridges.runtime.service import run_channels
lazy from bridges.runtime.watchdog import watch_channels
lazy from chat.attached.service import run_terminal_connections
lazy from chat.feed.relay import run_relay
lazy from chat.services import run_dispatch_services
lazy from superchat.server.daphne import run_server


class Command(BaseCommand):
    help = "Run the panel, the dispatch service and every enabled channel."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="Address to listen on (default 127.0.0.1).")
        parser.add_argument("--port", type=int, default=8000, help="Port to listen on (default 8000).")
        parser.add_argument(
            "--no-bridges", action="store_true", help="Leave channels to run_discord and run_wechat."
        )
        parser.add_argument("--no-dispatch", action="store_true", help="Leave agents to run_dispatch.")

    def handle(
        self, *args: Any, host: str, port: int, no_bridges: bool, no_dispatch: bool, **options: Any
    ) -> None:
        if not 0 <= port <= 65535:
            raise CommandError(f"The port must be between 0 and 65535, not {port}.")
        services: list[Service] = [run_relay, run_terminal_connections]
        if not no_dispatch:
            services.append(run_dispatch_services)
        services.append(watch_channels if no_bridges else run_channels)
        run_server(host, port, services, self.write_line)

    def write_line(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()
