"""An approval request is fully visible above its Allow button, in the stream and in Needs you."""

import pytest
from playwright.sync_api import expect

from tests.browser.panel import get_button
from tests.fakes.model import Pause, ScriptedToolCall

pytestmark = pytest.mark.browser

LONG_TEXT = "\n\n".join(
    [
        "x" * 5000,
        f"true{' ' * 600}; after_spaces",
        "```",
        *(f"# line {index}" for index in range(1100)),
        "END",
    ]
)
FIND_CLIPPED_ELEMENTS_SCRIPT = """card =>
    [...card.querySelectorAll(".content, .prose, .markdown, .markdown *")]
    .filter((element) => getComputedStyle(element).display !== "inline" && !element.closest("button"))
    .filter((element) => element.scrollWidth > element.clientWidth + 1
        || element.scrollHeight > element.clientHeight + 1
        || element.getBoundingClientRect().right > innerWidth
        || getComputedStyle(element).contentVisibility !== "visible")
    .map((element) => `${element.tagName}.${element.className}`)"""


@pytest.mark.parametrize(
    "tool",
    [
        ScriptedToolCall("bash", command=LONG_TEXT),
        ScriptedToolCall("write", path=f"{'directory' * 20}/file", content=LONG_TEXT),
    ],
    ids=lambda tool: tool.name,
)
def test_a_long_approval_is_not_clipped_in_a_phone_viewport(open_routed_page, routed_site, site_model, tool):
    site_model.on(f"a long {tool.name}", tool, [Pause()])
    routed_site.send(f"a long {tool.name}", tags=["shop"])

    for query in ("", "?show=needs-you"):
        page = open_routed_page(query, viewport={"width": 390, "height": 760})
        card = page.locator("article.asking:visible")
        expect(get_button(card, "Allow")).to_have_count(1)
        code_block = card.locator(".markdown pre").last

        visible_lines = [line.removeprefix("+ ") for line in code_block.inner_text().splitlines()]
        assert LONG_TEXT in "\n".join(visible_lines)
        assert card.evaluate(FIND_CLIPPED_ELEMENTS_SCRIPT) == []
        bounds = code_block.bounding_box()
        assert get_button(card, "Allow").bounding_box()["y"] > bounds["y"] + bounds["height"]
