from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand

from superchat.backups.restore import restore_backup
from superchat.home.command_output import translate_errors


class Command(BaseCommand):
    help = "Replace this home with a backup, and keep what was here. Stop Superchat first."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="A backup, or a copy made before a migration.")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        with translate_errors(file):
            lines = restore_backup(file)
        self.stdout.write("\n".join(lines))
