import os
import sys
from importlib.util import find_spec

from django.conf import settings
from django.core.management.base import BaseCommand


class Command(BaseCommand):
    help = "Run the test suite. Arguments go to pytest."

    def run_from_argv(self, argv: list[str]) -> None:
        if settings.IS_INSTALLED:
            sys.exit("The tests are not part of the package. Run scripts/test in a clone of Superchat.")
        if not all(map(find_spec, ("pytest", "pytest_django", "pytest_asyncio", "xdist", "playwright"))):
            sys.exit("The tests need more packages. Run: pip install -r requirements-dev.txt")
        os.chdir(settings.BASE_DIR)
        os.execv(sys.executable, [sys.executable, "-m", "pytest", "--numprocesses=4", *argv[2:]])
