"""Drivers: each adapts one type of agent to the events in `chat.agents.driver`."""

from django.utils.module_loading import import_string

from chat.agents.driver import Driver

# Dotted paths, so that a process imports only the drivers that it uses.
DRIVERS = {
    "acp": "chat.agents.acp.driver.AcpDriver",
    "attached": "chat.attached.driver.AttachedDriver",
    "model": "chat.agents.model.driver.ModelDriver",
    "pi": "chat.agents.pi.driver.PiDriver",
}


def get_driver_class(agent_type: str) -> type[Driver]:
    driver_class: type[Driver] = import_string(DRIVERS[agent_type])
    return driver_class
