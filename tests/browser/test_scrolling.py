import json

import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_button,
    get_message,
    get_stored_replies,
    get_user_messages,
    open_panel,
    open_topic,
)
from tests.fakes.model import Pause
from tests.support.waiting import wait_until

pytestmark = pytest.mark.browser

QUESTION_COUNT = 200


@pytest.fixture(scope="module")
def long_topic(running_site):
    """A topic with 400 one-line messages: `QUESTION_COUNT` questions and their replies."""
    with running_site.socket() as socket:
        for number in range(QUESTION_COUNT):
            frame = {"type": "send", "text": f"line {number}", "tags": ["long"], "clientId": f"line-{number}"}
            socket.send(json.dumps(frame))
            while json.loads(socket.recv()).get("message", {}).get("replyTo") != frame["clientId"]:
                pass
    return "long"


def scroll_to(page, top):
    page.locator("#scroller").evaluate("(element, top) => element.scrollTop = top", top)


def scroll_until(page, top, target):
    wait_until(lambda: target.count() or scroll_to(page, top))


def test_the_scroll_position_is_kept_and_autoscroll_applies_only_at_the_bottom(
    page, site, site_model, long_topic
):
    open_topic(page, site, long_topic)
    articles = page.locator("article")
    expect(articles.last).to_be_in_viewport()
    expect(articles).to_have_count(50)

    line = get_message(page, articles.nth(3).get_attribute("data-id"))
    top = line.evaluate(
        "element => (element.closest('#scroller').scrollTop = 0, element.getBoundingClientRect().top)"
    )
    expect(articles).to_have_count(100)
    assert line.bounding_box()["y"] == pytest.approx(top, abs=1)

    site_model.on("go on", ["More.\n\n" * 30, pause := Pause(), "The end."])
    site.send("go on", tags=[long_topic])
    expect(page.locator("article.streaming")).to_contain_text("More.")
    assert line.bounding_box()["y"] == pytest.approx(top, abs=1)
    pause.set()
    expect(get_stored_replies(page).last).to_contain_text("The end.")
    assert line.bounding_box()["y"] == pytest.approx(top, abs=1)

    get_button(page, "Jump to latest").click()
    site_model.on("go further", ["Further.\n\n" * 30 + "Still writing ", Pause()])
    site.send("go further", tags=[long_topic])
    expect(page.get_by_text("Still writing", exact=True)).to_be_in_viewport()


def test_the_rendered_message_count_stays_bounded_while_scrolling_up_and_down(page, site, long_topic):
    open_topic(page, site, long_topic)

    scroll_until(page, 0, get_user_messages(page, "line 0"))
    assert page.locator("article").count() == 300
    late_id = site.send("while you were up there", tags=[long_topic])
    scroll_until(page, 10**6, get_message(page, late_id))

    assert page.locator("article").count() == 300
    lines = [text for text in page.locator("article .text").all_inner_texts() if text.startswith("line")]
    assert lines == [f"line {number}" for number in range(QUESTION_COUNT - len(lines), QUESTION_COUNT)]


def test_a_link_to_an_old_message_shows_the_adjacent_messages(page, site, long_topic):
    open_panel(page, f"{site.url}/?message=line-60")
    expect(get_user_messages(page, "line 60")).to_be_in_viewport()
    expect(get_user_messages(page, "line 59")).to_be_in_viewport()
    expect(get_user_messages(page, "line 61")).to_be_in_viewport()

    get_button(page, "Jump to latest").click()
    expect(get_message(page, site.get_messages()[-1]["id"])).to_be_in_viewport()


def test_the_scroll_position_is_kept_when_the_stream_reloads(page, site, long_topic):
    temporary_topic = site.post("topics", name="fleeting")["topic"]
    site.post("chat/tags", id="line-100", tags=[long_topic, "fleeting"])
    open_panel(page, f"{site.url}/?message=line-96")
    page.locator("#scroller").evaluate("element => element.scrollTop += 500")
    line = get_user_messages(page, "line 100")
    expect(line.locator(".chip")).to_have_count(2)
    top = line.bounding_box()["y"]

    site.post("topics/delete", id=temporary_topic["id"])

    expect(line.locator(".chip")).to_have_count(1)
    assert line.bounding_box()["y"] == pytest.approx(top, abs=1)
