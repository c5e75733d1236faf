from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.utils.translation import gettext as _

from chat.models import Message
from superchat.backups.database_migration import move_database
from superchat.conf.backends import SQLITE_FILE_NAME
from superchat.home.command_output import translate_errors


class Command(BaseCommand):
    help = "Move everything from SQLite to the PostgreSQL of SUPERCHAT_DATABASE_URL. Stop Superchat first."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        default_path = settings.HOME / SQLITE_FILE_NAME
        parser.add_argument(
            "file", type=Path, nargs="?", default=default_path, help="If it is not the home's."
        )

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        with translate_errors(file):
            archived_path = move_database(file)
        params = {"count": Message.objects.count(), "kept": archived_path}
        self.stdout.write(_("Moved. Messages: %(count)d. The SQLite file is kept as %(kept)s.") % params)
