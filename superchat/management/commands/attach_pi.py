import json
import os
import shutil
from argparse import ArgumentParser
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.utils.translation import gettext as _

from chat import attached
from chat.agents.actions import delete_agents, list_agent_uses, save_agent
from chat.agents.pi.driver import RECOVERY_EXTENSION_FILE
from chat.models import Agent
from superchat.access.identity import reauthenticate_sockets
from superchat.models import ApiToken

EXTENSION_FILE = Path(attached.__file__).with_name("superchat.ts")
AGENT_NAME = "terminal"


class Command(BaseCommand):
    help = "Install the extension that joins a pi open in a terminal to Superchat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--url", help="Where `serve` listens (default: as before, the public URL, or 127.0.0.1:8000)."
        )
        parser.add_argument("--default", action="store_true", help="Make it the default agent.")
        parser.add_argument("--uninstall", action="store_true", help="Remove the extension, token and agent.")

    def handle(self, *args: Any, url: str | None, default: bool, uninstall: bool, **options: Any) -> None:
        pi_directory = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
        self._extension_path, self._settings_path = (
            pi_directory / "extensions" / EXTENSION_FILE.name,
            pi_directory / "superchat.json",
        )
        self._recovery_module = pi_directory / RECOVERY_EXTENSION_FILE.name  # The extension imports it.
        agent = Agent.objects.filter(type=Agent.Type.ATTACHED).order_by("pk").first()
        try:
            lines = self._uninstall(agent) if uninstall else self._install(agent, url, default)
        except OSError as error:
            params = {"path": error.filename or pi_directory, "reason": error.strerror}
            raise CommandError(_("Cannot change %(path)s: %(reason)s.") % params) from error
        self.stdout.write("\n".join(lines))

    def _install(self, agent: Agent | None, server_url: str | None, make_default: bool) -> list[str]:
        saved_settings = self._read_settings()
        url = _build_socket_url(server_url) if server_url else saved_settings.get("url")
        url = url or _build_socket_url(settings.PUBLIC_URL or "http://127.0.0.1:8000")
        if not agent and Agent.objects.filter(name=AGENT_NAME).exists():
            raise CommandError(_("An agent of another type is named “%s”. Rename it first.") % AGENT_NAME)
        self._extension_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(RECOVERY_EXTENSION_FILE, self._recovery_module)
        shutil.copyfile(EXTENSION_FILE, self._extension_path)
        token = str(saved_settings.get("token"))
        if not ApiToken.find(token):
            token = ApiToken.issue(_("Attached pi"))
        agent = agent or Agent(name=AGENT_NAME, type=Agent.Type.ATTACHED)
        agent.is_default |= make_default
        agent.enabled = True
        save_agent(agent, api_key=token)  # Stored as a secret, so that it is masked in pi's output.
        agent.refresh_from_db()
        self._settings_path.touch(mode=0o600)
        self._settings_path.chmod(0o600)
        self._settings_path.write_text(json.dumps({"url": url, "token": token, "agent": agent.pk}, indent=2))
        if agent.is_default:
            routing_template = _("“%s” is the default agent: it answers the panel and your private channels.")
        else:
            routing_template = _(
                "“%s” answers the channels and topics that name it. For the panel too, add --default."
            )
        return [
            _("Installed %(path)s. It connects to %(url)s.") % {"path": self._extension_path, "url": url},
            _("Type /reload in an open pi, or start one."),
            routing_template % agent.name,
            str(attached.ATTACHED_PERMISSIONS_WARNING),
        ]

    def _uninstall(self, agent: Agent | None) -> list[str]:
        if token := ApiToken.find(str(self._read_settings().get("token"))):
            token.delete()
            reauthenticate_sockets()
        for path in (self._extension_path, self._recovery_module, self._settings_path):
            path.unlink(missing_ok=True)
        if agent and (agent_references := list_agent_uses([agent])):
            agent.enabled = False
            save_agent(agent)
            return [
                _("The extension and its token are removed. Type /reload in an open pi."),
                _("Its agent is only disabled. To delete it, choose another agent in the admin for: %s.")
                % "; ".join(agent_references),
            ]
        if agent:
            delete_agents([agent])
        return [_("The extension, its token and its agent are removed. Type /reload in an open pi.")]

    def _read_settings(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._settings_path.read_text()))
        except FileNotFoundError, TypeError, ValueError:
            return {}


def _build_socket_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            scheme, prefix = parts.scheme.replace("http", "ws"), parts.path.rstrip("/")
            return f"{scheme}://{parts.netloc}{prefix}/super-chat/attached"
    except ValueError:
        pass
    raise CommandError(_("Give a URL such as http://127.0.0.1:8000, not %s.") % url)
