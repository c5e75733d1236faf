import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_the_agent_form_shows_only_the_fields_of_the_selected_type(page, site):
    page.goto(f"{site.url}/admin/chat/agent/add/")
    fields_by_type = {
        "model": {"model", "base_url"},
        "pi": {"model", "workspace"},
        "attached": set(),
        "acp": {"preset", "model", "workspace"},
    }
    for agent_type, visible_fields in fields_by_type.items():
        page.select_option("#id_type", agent_type)
        for field in ("preset", "model", "workspace", "base_url"):
            expect(page.locator(f"#id_{field}")).to_be_visible(visible=field in visible_fields)
    page.select_option("#id_preset", "dsh")
    expect(page.locator("#id_permissions")).to_have_value("workspace")
