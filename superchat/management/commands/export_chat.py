from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand
from django.utils.translation import gettext as _

from chat.feed.replay import open_snapshot
from chat.transfer.exporter import Exporter
from chat.transfer.jsonl import serialize_records
from chat.transfer.transcript import render_transcript
from superchat.home.command_output import open_private_file, translate_errors


class Command(BaseCommand):
    help = "Write the whole stream as JSON Lines, which import_chat reads, or as Markdown."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="A name that ends in .md gives Markdown.")
        parser.add_argument("--force", action="store_true", help="Replace the file if it exists.")

    def handle(self, *args: Any, file: Path, force: bool, **options: Any) -> None:
        with translate_errors(file), open_private_file(file, force) as output, open_snapshot():
            exporter = Exporter(self.stderr.write)
            if file.suffix.lower() in (".md", ".markdown"):
                chunks = render_transcript(exporter.iter_records())
            else:
                chunks = serialize_records(exporter.iter_records(), exporter.message_count)
            output.writelines(chunk.encode() for chunk in chunks)
        params = {"path": file, "count": exporter.message_count}
        self.stdout.write(_("Messages exported to %(path)s: %(count)d.") % params)
