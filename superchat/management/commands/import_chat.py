import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand
from django.utils.translation import gettext as _

from chat.transfer.importer import Importer
from chat.transfer.sources import find_source, read_source
from superchat.home.command_output import translate_errors
from superchat.importing.filehelper_login import import_login

PROGRESS_INTERVAL_SECONDS = 1.0


class Command(BaseCommand):
    help = "Import dsh-super-chat's chat.sqlite or chat.json, or our own export. See docs/moving.md."
    requires_system_checks = []
    _next_progress_at = 0.0

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", type=Path, help="The file, or dsh-super-chat's state directory.")

    def handle(self, *args: Any, path: Path, **options: Any) -> None:
        importer = Importer(self._show_progress)
        try:
            with translate_errors(path):
                source = find_source(path)
                importer.import_items(read_source(source))
                lines = importer.build_report() + import_login(source.parent)
        except BaseException:
            if importer.added_count:
                self.stderr.write(
                    _("Messages kept so far: %d. Another run adds the rest.") % importer.added_count
                )
            raise
        self.stdout.write("\n".join(lines))

    def _show_progress(self, read_count: int) -> None:
        if time.monotonic() >= self._next_progress_at:
            self._next_progress_at = time.monotonic() + PROGRESS_INTERVAL_SECONDS
            self.stdout.write(_("Messages read: %d…") % read_count)
            self.stdout.flush()
