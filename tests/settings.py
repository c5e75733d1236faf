"""Superchat's settings with a temporary home, and every platform URL set to a closed loopback port."""

import atexit
import os
import re
import shutil
import tempfile

from tests.support.real_backends import POSTGRESQL_URL_VARIABLE

_temporary_directory = tempfile.mkdtemp(prefix="superchat-tests-")
atexit.register(shutil.rmtree, _temporary_directory, ignore_errors=True)
for _name in [name for name in os.environ if re.search(r"^SUPERCHAT_|_PROXY$|KEY$|TOKEN$", name.upper())]:
    del os.environ[_name]
os.environ.update(
    HOME=_temporary_directory,
    SUPERCHAT_HOME=f"{_temporary_directory}/superchat",
    SUPERCHAT_DISCORD_API_URL="http://127.0.0.1:9/api/v10",
    SUPERCHAT_ILINK_URL="http://127.0.0.1:9",
    SUPERCHAT_FILEHELPER_URL="http://127.0.0.1:9",
)

if POSTGRESQL_URL_VARIABLE in os.environ:
    os.environ["SUPERCHAT_DATABASE_URL"] = f"{os.environ[POSTGRESQL_URL_VARIABLE]}/postgres"

from superchat.settings import *  # noqa: E402, F403
from superchat.settings import DATABASES  # noqa: E402

if os.environ.pop("SUPERCHAT_DATABASE_URL", None):
    DATABASES["default"]["TEST"] = {"NAME": f"test_{os.getpid()}"}
    del DATABASES["default"]["OPTIONS"]["pool"]  # Test threads exit without returning their connections.
else:
    # A file, not an in-memory database, because the services use several threads.
    DATABASES["default"]["TEST"] = {"NAME": f"{_temporary_directory}/test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
