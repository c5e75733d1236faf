import pytest
from playwright.sync_api import expect

from tests.browser.panel import open_panel

pytestmark = pytest.mark.browser

COMPUTED_STYLE_SCRIPT = (
    "() => ['backgroundColor', 'color', 'fontFamily'].map((name) => getComputedStyle(document.body)[name])"
)
PAGES = ("", "chat/message/", "chat/agent/1/change/", "bridges/channel/add/", "password_change/")
ADD_MESSAGES_SCRIPT = """
place = Place.get_panel()
Message.objects.bulk_create(Message(public_id=f"m{n}", place=place, role="user") for n in range(3_000))
"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_admin_has_the_panels_style_and_fits_a_phone_viewport(site, storage_state, open_page, scheme):
    page = open_page(storage_state=storage_state, color_scheme=scheme, viewport={"width": 390, "height": 800})
    open_panel(page, site.url)
    panel_style = page.evaluate(COMPUTED_STYLE_SCRIPT)
    for path in PAGES:
        page.goto(f"{site.url}/admin/{path}")
        expect(page.get_by_role("link", name="Back to the panel")).to_be_in_viewport()
        assert page.evaluate(COMPUTED_STYLE_SCRIPT) == panel_style
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_paginator_fits_a_phone_viewport(installation, panel):
    installation.run("shell", "--command", ADD_MESSAGES_SCRIPT)
    panel.set_viewport_size({"width": 390, "height": 800})
    panel.goto(f"{installation.url}/admin/chat/message/?role__exact=user&p=7")

    expect(paginator := panel.locator(".paginator")).to_contain_text("2700+ messages")
    assert paginator.evaluate("element => element.scrollWidth - element.clientWidth") == 0
