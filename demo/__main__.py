import shutil
import signal
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import closing, suppress
from pathlib import Path

from demo import environment, script
from tests.fakes.discord import FakeDiscord
from tests.support.installation import Installation

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
READING_DELAY_SECONDS = 4
STARTUP_BANNER = """
Scripted demo: the agent and Discord are fakes, and nothing leaves this machine.

  Open      {installation.url}/
  Username  {owner}
  Password  {installation.password}

Ctrl-C ends it and removes {installation.directory}."""


def main() -> None:
    parser = ArgumentParser("scripts/run --demo", description="Superchat with a scripted agent and Discord.")
    parser.add_argument("--demo", action="store_true", help="Run the demo.")
    parser.add_argument("--port", type=int, default=8000, help="Port to listen on (default 8000).")
    port = parser.parse_args().port
    if not shutil.which("git"):
        sys.exit("The demo needs git, for its tickets.")
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, _handle_stop_signal)
    print("Setting up the scripted demo...", flush=True)
    with tempfile.TemporaryDirectory(prefix="superchat-demo-") as directory:
        environment.isolate_environment(Path(directory))
        with (
            script.DemoModel() as model,
            FakeDiscord() as discord,
            closing(Installation(directory)) as installation,
            suppress(KeyboardInterrupt),
        ):
            environment.prepare_installation(installation, model, discord)
            environment.start_server(installation, port)
            environment.open_tickets(installation)
            print(
                STARTUP_BANNER.format(installation=installation, owner=environment.OWNER_USERNAME), flush=True
            )
            _run_discord_script(installation, discord)


def _run_discord_script(installation: Installation, discord: FakeDiscord) -> None:
    """Send the scripted Discord messages after the user has signed in, then wait for the server to exit."""
    while installation.server.poll() is None and not _has_signed_in(installation):
        time.sleep(0.5)
    for text in (f"@docs {script.QUESTION_PROMPT}", f"@bugs {script.COMMAND_PROMPT}"):
        time.sleep(READING_DELAY_SECONDS)
        discord.simulate_message(text)
    if installation.server.wait():
        sys.exit(installation.log.strip())


def _has_signed_in(installation: Installation) -> bool:
    return bool(installation.query("SELECT 1 FROM auth_user WHERE last_login IS NOT NULL"))


def _handle_stop_signal(*_: object) -> None:
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)  # A second Ctrl-C must not interrupt the cleanup.
    raise KeyboardInterrupt


main()
