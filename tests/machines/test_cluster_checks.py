import re

import pytest
import requests

from tests.support.installation import build_model_entry
from tests.support.real_backends import PASSWORD, execute_sql
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.postgresql, pytest.mark.timeout(300)]


def test_a_machine_with_invalid_shared_settings_fails_to_start(cluster, model, tmp_path):
    cluster.create_first_machine(agents=[build_model_entry(model)])
    url = cluster.env["SUPERCHAT_DATABASE_URL"]
    invalid_envs = {
        "Set SUPERCHAT_SECRET_KEY": {"SUPERCHAT_SECRET_KEY": ""},
        "Set SUPERCHAT_STORAGE": {"SUPERCHAT_STORAGE": ""},
        "no_such_module": {"SUPERCHAT_STORAGE": '{"BACKEND": "no_such_module.Storage"}'},
        "password authentication failed": {"SUPERCHAT_DATABASE_URL": url.replace(PASSWORD, PASSWORD + "x")},
    }
    for index, (expected_message, env) in enumerate(invalid_envs.items()):
        result = cluster.add_machine(f"m{index}", **env).run("run_dispatch", check=False)
        [line] = result.stderr.splitlines()
        assert (result.returncode, expected_message in line, PASSWORD in line) == (1, True, False), line


def test_a_registered_machine_is_validated_even_while_the_others_are_stopped(cluster):
    a, b = cluster.add_machine("a"), cluster.add_machine("b")
    for machine in (a, b):
        machine.run("api_token", "any")
    b.env["SUPERCHAT_STORAGE"] = ""
    assert "Set SUPERCHAT_STORAGE" in b.run("api_token", "any", check=False).stderr
    b.run("forget_machine", "a")
    b.run("api_token", "any")


def test_machines_that_start_together_on_an_empty_database_share_one_first_run_link(cluster):
    machines = [cluster.add_machine("a"), cluster.add_machine("b")]
    for machine in machines:
        machine.spawn("serve", "--port", 0)
    links = [
        wait_until(lambda machine=machine: re.search(r"(http\S+)(/first-run/\S+)", machine.log), 90)
        for machine in machines
    ]
    assert links[0][2] == links[1][2]
    assert all(requests.get(link[0], allow_redirects=False).status_code == 200 for link in links)


def test_doctor_reports_an_unreachable_redis_or_postgresql(cluster, model):
    a = cluster.create_first_machine(agents=[build_model_entry(model)])
    assert re.search(r"ok +Redis: It answers", a.run("doctor").stdout)
    cluster.redis.stop()
    assert re.search(r"FAULT +Redis: Cannot reach it", a.run("doctor", check=False).stdout)
    cluster.postgresql.stop()
    assert re.search(r"FAULT +Database: .*Connection refused", a.run("doctor", check=False).stdout)


def test_a_database_without_utf8_encoding_is_rejected(cluster):
    execute_sql(
        f"{cluster.postgresql.url}/postgres", "CREATE DATABASE latin TEMPLATE template0 ENCODING LATIN1"
    )
    machine = cluster.add_machine("a", SUPERCHAT_DATABASE_URL=f"{cluster.postgresql.url}/latin")
    assert "LATIN1" in machine.run("api_token", "any", check=False).stderr


def test_url_options_keep_the_lock_timeouts_and_url_passwords_are_masked(cluster):
    machine = cluster.add_machine(
        "a",
        SUPERCHAT_DATABASE_URL=f"postgresql://chat@127.0.0.1:{cluster.postgresql.port}/chat"
        f"?password={PASSWORD}&options=-c%20work_mem%3D5MB",
        SUPERCHAT_REDIS_URL=f"redis://127.0.0.1:{cluster.redis.port}/0?password=that-of-redis",
    )
    machine.run("migrate")
    script = f"""
from django.db import connection
from chat.runtime.masking import get_masker
for name in ("work_mem", "lock_timeout", "idle_in_transaction_session_timeout"):
    print(*connection.cursor().execute("SHOW " + name).fetchone())
print(get_masker().mask("{PASSWORD} that-of-redis"))
"""
    output = machine.run("shell", "--no-imports", "--command", script).stdout
    assert output.split() == ["5MB", "20s", "10s", "[secret]", "[secret]"]
