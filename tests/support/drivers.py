"""Marks that run a test once per driver. The fixture `driver_entry` is that driver's configuration."""

import pytest

MARKS = {"pi": pytest.mark.pi, "dsh": pytest.mark.dsh}


def parametrize_drivers(*names):
    return pytest.mark.parametrize(
        "driver", [pytest.param(name, marks=MARKS.get(name, ())) for name in names]
    )


parametrize_tool_drivers = parametrize_drivers("pi", "dsh", "acp")
parametrize_all_drivers = parametrize_drivers("pi", "dsh", "acp", "model")
