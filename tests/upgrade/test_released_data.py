"""The current code opens the home, the backup and the export of each release in releases.txt."""

import shutil
from contextlib import closing

import pytest

from tests.support.installation import Installation, build_model_entry
from tests.support.waiting import wait_until
from tests.upgrade import checks, client, scenario

pytestmark = [pytest.mark.pi, pytest.mark.timeout(600)]

OFFLINE_TEXT = "sent while Superchat was stopped"


def check_home_continues(installation, release):
    discord, ilink, model = release.services.discord, release.services.ilink, release.services.model
    earlier_posts = discord.get_texts()
    discord.simulate_message(OFFLINE_TEXT)
    installation.start()
    checks.check_stream(installation, release.expected)
    assert client.is_signed_in(installation, release.expected["cookies"])
    checks.check_installation(installation, release)

    # Each place has delivered a later reply by now, so any duplicate would already have arrived.
    new_texts = [scenario.UNDELIVERED_TEXT, OFFLINE_TEXT, "from the owner", "from the guest"]
    assert discord.get_texts() == earlier_posts + [f"echo: {text}" for text in new_texts]
    assert ilink.texts == [f"echo: {scenario.WAITING_TEXT}", "echo: 来自微信"]
    assert model.prompts.count(scenario.WAITING_TEXT) == 1
    assert scenario.UNDELIVERED_TEXT not in model.prompts
    assert [path.read_text() for path in installation.home.rglob("report.csv")] == ["42\n"]


def test_a_released_home_upgrades_completely_and_resumes_its_pending_work(load_release):
    release = load_release()
    check_home_continues(release.installation, release)


@pytest.mark.postgresql
def test_a_released_sqlite_home_moves_to_postgresql(load_release, empty_installation):
    release = load_release(use_postgresql=False)
    installation = release.installation
    installation.env["SUPERCHAT_DATABASE_URL"] = empty_installation.env["SUPERCHAT_DATABASE_URL"]
    (storage_directory := empty_installation.directory / "storage").mkdir()
    installation.env["SUPERCHAT_STORAGE"] = str(storage_directory)
    installation.run("move_database")
    assert not (installation.home / "superchat.sqlite3").exists()
    check_home_continues(installation, release)
    installation.stop()


def test_a_released_backup_restores_completely_and_repeats_no_work(load_release, tmp_path):
    release = load_release()
    discord, ilink, model = release.services.discord, release.services.ilink, release.services.model
    earlier_posts = discord.get_texts()
    discord.simulate_message(OFFLINE_TEXT)
    shutil.rmtree(release.installation.home)
    with closing(Installation(tmp_path)) as installation:
        installation.token = release.installation.token
        release.services.connect(installation)
        report = installation.run("restore", release.installation.directory / scenario.BACKUP_NAME).stdout
        assert "Not resumed: 1 turns, 1 deliveries" in report
        installation.start()
        checks.check_stream(installation, release.expected)
        assert not client.is_signed_in(installation, release.expected["cookies"])
        open_ticket = release.expected["tickets"]["open"]
        assert (
            client.get_ticket(installation, open_ticket["number"])["branch"]
            == f"{open_ticket['branch']}-restored-1"
        )
        checks.check_installation(installation, release)

        assert discord.get_texts() == [*earlier_posts, "echo: from the owner", "echo: from the guest"]
        assert ilink.texts == ["echo: 来自微信"]
        assert not {OFFLINE_TEXT, scenario.WAITING_TEXT} & set(model.prompts)
        undelivered_reply = client.find_message(installation, f"echo: {scenario.UNDELIVERED_TEXT}")
        assert [delivery["state"] for delivery in undelivered_reply["deliveries"]] == ["failed"]
        waiting_message = client.find_message(installation, scenario.WAITING_TEXT)
        assert waiting_message["turn"]["state"] == "failed"
        assert "Restored from a backup" in installation.wait_for_reply(waiting_message["id"])["text"]
        installation.post("chat/retry", id=waiting_message["id"])
        wait_until(lambda: ilink.texts == ["echo: 来自微信", f"echo: {scenario.WAITING_TEXT}"])


def test_a_released_export_imports_completely_and_starts_no_turn(load_release, stopped_installation):
    release, installation = load_release(), stopped_installation
    model, export_path = release.services.model, release.installation.directory / scenario.EXPORT_NAME
    report = installation.run("import_chat", export_path).stdout
    assert "Skipped" not in report
    installation.configure(agents=[build_model_entry(model)])
    installation.start()
    checks.check_stream(installation, release.expected, checks.EXPORTED_FIELDS)
    checks.check_topic_instructions(installation, model)
    assert len(model.requests) == 1
