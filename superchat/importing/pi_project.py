"""Creating the agent that a project's `.pi/settings.json` implies: the pi in that project."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from chat.agents.actions import save_agent
from chat.models import Agent
from chat.models.agents import validate_workspace

EXTENSION_PACKAGE = "@lalalic/channel"
DIRECTORY_NAME = ".pi"


def get_or_create_agent(project_directory: Path) -> tuple[Agent, list[str]]:
    """Return the project's pi agent, and report lines if the agent was created."""
    workspace, lines = str(project_directory.resolve()), []
    try:
        validate_workspace(workspace)
    except ValidationError as error:
        workspace, lines = "", [_("%s Until then, pi works in a directory of its own.") % error.messages[0]]
    for agent in Agent.objects.filter(type=Agent.Type.PI):
        if (agent.workspace and str(Path(agent.workspace).expanduser().resolve())) == workspace:
            return agent, []
    base_name = f"pi-{project_directory.name[:50]}"
    names = itertools.chain(["pi", base_name], (f"{base_name}-{number}" for number in itertools.count(2)))
    name = next(name for name in names if not Agent.objects.filter(name=name).exists())
    agent = Agent(name=name, type=Agent.Type.PI, workspace=workspace)
    save_agent(agent)
    params = {"name": name, "project": project_directory}
    return agent, [_("Agent %(name)s is made for %(project)s. It asks before it acts.") % params, *lines]


def get_warnings(config: Mapping[str, Any], directory: Path) -> list[str]:
    """The extension can be installed globally, so warn even if a project's file does not list it."""
    if directory.name != DIRECTORY_NAME and EXTENSION_PACKAGE not in str(config.get("packages")):
        return []
    return [
        _(
            "If %(name)s is still installed, every message is answered twice. Remove it with "
            "`pi remove npm:%(name)s`, adding -l if it is installed for one project."
        )
        % {"name": EXTENSION_PACKAGE}
    ]
