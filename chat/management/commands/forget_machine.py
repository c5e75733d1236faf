from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils.translation import gettext as _

from chat.machines.actions import delete_machine
from chat.utils.errors import InvalidRequestError


class Command(BaseCommand):
    help = "Delete an offline machine. Its sessions move to any machine that has their directories."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="The machine's name, as listed by doctor.")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        try:
            delete_machine(name)
        except InvalidRequestError as error:
            raise CommandError(error) from None
        self.stdout.write(_("Forgot “%s”.") % name)
