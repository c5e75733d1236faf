import textwrap
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils.translation import gettext as _

from superchat.doctor.results import Level
from superchat.doctor.runner import run_checks

LEVEL_COLUMN_WIDTH = 7


class Command(BaseCommand):
    help = "Check the home, the database, each agent and each channel, and say how to fix each error."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--timeout", type=float, default=30, help="Seconds for each check (default 30).")

    def handle(self, *args: Any, timeout: float, **options: Any) -> None:
        if not 0 < timeout <= 3600:
            raise CommandError(_("The timeout must be above 0 and at most 3600 seconds."))
        error_count = 0
        for subject, result in run_checks(timeout):
            error_count += result.level is Level.ERROR
            text = textwrap.indent(result.text, " " * LEVEL_COLUMN_WIDTH).lstrip()
            self.stdout.write(f"{result.level.label!s:{LEVEL_COLUMN_WIDTH}}{subject}: {text}")
            self.stdout.flush()
        if error_count:
            raise CommandError(_("Errors found: %d.") % error_count)
        self.stdout.write(_("No errors found."))
