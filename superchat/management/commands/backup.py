from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.core.management.base import BaseCommand
from django.utils.translation import gettext as _

from superchat.backups.archive import write_archive
from superchat.backups.contents import iter_backup_entries
from superchat.home.command_output import open_private_file, translate_errors
from superchat.home.upgrades import get_backup_directory


class Command(BaseCommand):
    help = "Write the database, key, files and unmerged work to one .tar.gz. Superchat may be running."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--force", action="store_true", help="Replace the file if it exists.")

    def handle(self, *args: Any, file: Path, force: bool, **options: Any) -> None:
        with (
            translate_errors(file),
            open_private_file(file, force) as output,
            TemporaryDirectory(prefix="saving-", dir=get_backup_directory()) as temporary_directory,
        ):
            write_archive(output, iter_backup_entries(Path(temporary_directory), file, self.stderr.write))
        self.stdout.write(_("Saved %s. It holds the key to your secrets, so keep it private.") % file)
