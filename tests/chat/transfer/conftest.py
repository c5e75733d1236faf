from io import StringIO

import pytest
from django.core.management import call_command


@pytest.fixture
def run_command(transactional_db):
    def run(*arguments):
        call_command(*map(str, arguments), stdout=(output := StringIO()), stderr=output)
        return output.getvalue()

    return run
