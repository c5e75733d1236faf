import os
import re
import subprocess
import sys

import requests

from tests.superchat.access.test_access import submit_form
from tests.support.installation import ROOT, Installation
from tests.support.waiting import TIMEOUT_SECONDS, wait_until


class DemoClient(Installation):
    """An API client that signs in with the URL and credentials from the demo's startup banner."""

    def __init__(self, banner):
        self.port = re.search(r"Open +http://127.0.0.1:(\d+)", banner)[1]
        self.browser = requests.Session()
        self.browser.get(self.url)
        username, password = re.findall(r"(?:Username|Password) +(\S+)", banner)
        submit_form(self.browser, f"{self.url}/sign-in/", username=username, password=password)

    def request(self, method, api_path, **options):
        headers = {"X-CSRFToken": self.browser.cookies["superchat_csrf"]}
        return self.browser.request(
            method, f"{self.url}/super-chat/api/{api_path}", headers=headers, **options
        )

    def wait_for_text(self, text):
        return wait_until(lambda: [message for message in self.get_messages() if text in message["text"]])[0]

    def wait_until_merged(self, number):
        wait_until(lambda: self.get("tickets/detail", number=number)["ticket"]["state"] == "merged")


def test_the_demo_shows_discord_an_approval_and_two_tickets_and_leaves_no_files(tmp_path):
    (temporary_directory := tmp_path / "scratch").mkdir()
    user_settings = {
        "SUPERCHAT_HOME": str(tmp_path / "own"),
        "SUPERCHAT_DATABASE_URL": f"sqlite:///{tmp_path}/own.db",
    }
    env, output_path = os.environ | user_settings | {"TMPDIR": str(temporary_directory)}, tmp_path / "output"
    with output_path.open("w") as file:
        demo = subprocess.Popen([sys.executable, "-m", "demo", "--port", "0"], cwd=ROOT, env=env, stdout=file)
    try:
        wait_until(lambda: demo.poll() is not None or "Ctrl-C" in output_path.read_text(), seconds=90)
        assert "Scripted demo" in output_path.read_text()
        client = DemoClient(output_path.read_text())
        client.wait_for_text("the agent and Discord are scripted")
        client.wait_for_text("drops the remainder")
        approval = client.wait_for_approval()["approval"]
        assert "scripted answer" in client.wait_for_reply(client.send("Write me a compiler"))["text"]

        for number, added_code in ((1, "divmod"), (2, ",.2f")):
            assert added_code in client.get("tickets/diff", number=number)["patch"]
            client.post("tickets/merge", number=number)
            client.wait_until_merged(number)
            assert added_code in next(temporary_directory.glob("*/tally/tally.py")).read_text()
        client.post("approvals", number=approval["number"], answer="allow")
        assert "\nOK\n" in client.wait_for_text("Ran 2 tests")["text"]
    finally:
        demo.terminate()
        assert demo.wait(TIMEOUT_SECONDS) == 0
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["output", "scratch"]
