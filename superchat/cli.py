"""The entry point of every command."""

import io
import os
import sys
from importlib.util import find_spec

lazy import django
lazy from django.conf import settings
lazy from django.core.exceptions import ImproperlyConfigured
lazy from django.core.management import CommandError, execute_from_command_line
lazy from django.db import DatabaseError

lazy from chat.utils.errors import InvalidRequestError
lazy from chat.utils.text import collapse_whitespace
lazy from superchat.backups.database_migration import check_sqlite_data_moved
lazy from superchat.conf.environment import prepare_home
lazy from superchat.home.cluster_checks import join_cluster
lazy from superchat.home.lock import acquire_shared_lock
lazy from superchat.home.upgrades import migrate_if_needed

# These commands migrate the database automatically, so they work on an empty or outdated home.
DATABASE_COMMANDS = {
    "api_token",
    "attach_pi",
    "backup",
    "changepassword",
    "createsuperuser",
    "export_chat",
    "forget_machine",
    "import_chat",
    "import_config",
    "run_discord",
    "run_dispatch",
    "run_wechat",
    "runserver",
    "serve",
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Avoid UnicodeEncodeError when the terminal's encoding cannot represent a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    if not find_spec("django"):
        sys.exit("Django is not installed. Use scripts/run, or run: pip install -r requirements.txt")

    # Override any value inherited from another Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "superchat.settings"
    try:
        acquire_shared_lock(prepare_home())
        django.setup()
        if len(sys.argv) > 1 and sys.argv[1] in DATABASE_COMMANDS:
            _prepare_database(sys.argv[1])
    except (ImproperlyConfigured, CommandError, InvalidRequestError) as error:
        sys.exit(str(error))
    except DatabaseError as error:
        sys.exit(f"Cannot open the database: {collapse_whitespace(error)}. Run doctor.")
    except OSError as error:
        sys.exit(f"Cannot use {error.filename}: {error.strerror}. Check its owner and mode.")
    execute_from_command_line(sys.argv)


def _prepare_database(command: str) -> None:
    migrate_if_needed()
    # `forget_machine` skips the cluster checks: it is the recovery path when they fail.
    if settings.IS_CLUSTERED and command != "forget_machine":
        check_sqlite_data_moved()
        join_cluster()
