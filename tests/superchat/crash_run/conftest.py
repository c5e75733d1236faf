import pytest

pytest.register_assert_rewrite("tests.superchat.crash_run.delivery_checker", "tests.superchat.crash_run.run")
