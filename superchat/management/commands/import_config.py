import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from chat.utils.errors import InvalidRequestError
from superchat.importing.config_file import import_config, read_config


class Command(BaseCommand):
    help = "Create or update agents, topics and channels from a JSON file. See docs/configuration.md."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        # Do not resolve symlinks: a project's `.pi`, or the file in it, may link to another directory.
        base_directory = Path(os.path.abspath(file)).parent  # noqa: PTH100
        try:
            report = import_config(read_config(file), base_directory)
        except InvalidRequestError as error:
            raise CommandError(f"{file}: {error} Nothing was imported.") from error
        self.stdout.write("\n".join(report))
