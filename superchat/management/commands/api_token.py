from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from chat.utils.text import sanitize_text
from superchat.models import ApiToken


class Command(BaseCommand):
    help = "Print a new token with the owner's rights. Revoke it by deleting it in the admin."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="What it is for. Shown as the sender of its messages.")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        if not 0 < len(name := sanitize_text(name).strip()) <= 200:
            raise CommandError("The name must have 1 to 200 characters.")
        self.stdout.write(ApiToken.issue(name))
