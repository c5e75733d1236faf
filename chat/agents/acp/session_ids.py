"""Persists the id of the ACP session that holds a context's history."""

import json
from hashlib import sha256
from pathlib import Path

from django.conf import settings

from chat.agents.driver import DriverConfig
from chat.utils.errors import MALFORMED_DATA_ERRORS


class SessionIdStore:
    """Stores one session per agent, workspace and fixed mode, because a session cannot move between them."""

    def __init__(self, config: DriverConfig, fixed_mode: str) -> None:
        key = sha256(json.dumps([config.agent_id, str(config.workspace), fixed_mode]).encode()).hexdigest()
        self._file = Path(settings.HOME, "acp-sessions", config.context, f"{key[:16]}.json")
        self.session_id = ""
        self.cost = 0.0  # The cumulative cost that the agent last reported for the session.
        self.has_failed_prompt = False  # The last prompt got an error, and may remain in the history.
        self.is_stale = False  # Another session of the same context was used more recently.

    def load(self) -> bool:
        """Return whether the context has any history, in this session or another."""
        try:
            session_id, cost, *flags = json.loads(self._file.read_text())
            self.session_id, self.cost, self.has_failed_prompt = str(session_id), float(cost), any(flags)
        except (FileNotFoundError, *MALFORMED_DATA_ERRORS):
            self.session_id, self.cost, self.has_failed_prompt = "", 0.0, False
        mtimes = {path: path.stat().st_mtime for path in self._file.parent.glob("*.json")}
        self.is_stale = self._file in mtimes and mtimes[self._file] < max(mtimes.values())
        return bool(mtimes)

    def save(self) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self._file.with_suffix(".new")
        temporary_path.write_text(json.dumps([self.session_id, self.cost, self.has_failed_prompt]))
        temporary_path.replace(self._file)
        self.is_stale = False
