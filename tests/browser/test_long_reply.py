import pytest
from playwright.sync_api import expect

from tests.browser.panel import (
    get_composer,
    get_stored_replies,
    get_user_messages,
    open_topic,
    submit_message,
)
from tests.fakes.model import Pause

pytestmark = pytest.mark.browser

QUARTER_TEXT = "Some **bold** words, and `code` to be drawn.\n\n- one item\n- another\n\n" * 370
CHUNK_CHARACTERS = 20
SECTIONS = "".join(f"## Part {number}\n\n{'Words that wrap. ' * 12}\n\n" for number in range(600))
SCROLL_UP_SCRIPT = """async (step) => {
    const jumps = [];
    while (scroller.scrollTop > step) {
        const {left, top, width} = scroller.getBoundingClientRect();
        const blocks = [50, 60, 70, 80].map((y) => document.elementFromPoint(left + width / 2, top + y));
        const block = blocks.find((element) => element.matches("h2, p"));
        const before = block.getBoundingClientRect().top;
        scroller.scrollTop -= step;
        for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
        jumps.push(Math.abs(block.getBoundingClientRect().top - before - step));
    }
    return jumps;
}"""
COUNT_MUTATIONS_SCRIPT = """() => {
    const createCounters = () => ({renders: 0, added: 0, removed: 0, elsewhere: 0});
    let mutations = createCounters();
    const countCharacters = (nodes) => [...nodes].reduce((sum, node) => sum + node.textContent.length, 0);
    new MutationObserver((records) => {
        mutations.renders++;
        for (const {target, addedNodes, removedNodes} of records) {
            mutations.added += countCharacters(addedNodes);
            mutations.removed += countCharacters(removedNodes);
            mutations.elsewhere += !document.querySelector(".streaming .markdown")?.contains(target);
        }
    }).observe(timeline, {subtree: true, childList: true, characterData: true, attributes: true});
    window.takeMutations = () => [mutations, (mutations = createCounters())][0];
}"""


def test_render_cost_stays_constant_as_a_reply_grows_and_other_elements_are_not_mutated(
    page, site, site_model
):
    """Streams 100 KB in 20-character chunks while the user types."""
    pauses = [Pause() for _ in range(5)]
    chunks = [
        QUARTER_TEXT[offset : offset + CHUNK_CHARACTERS]
        for offset in range(0, len(QUARTER_TEXT), CHUNK_CHARACTERS)
    ]
    script = ["Here it comes.\n\n"]
    for number, pause in enumerate(pauses[:4]):
        script += [pause, *chunks, f"End of part {number}.\n\n"]
    site_model.on("the whole story", [*script, pauses[4]])
    open_topic(page, site, "saga")
    submit_message(page, "a short one first")
    expect(get_stored_replies(page)).to_have_count(1)
    submit_message(page, "the whole story")
    expect(last_line := page.locator(".streaming .markdown > :last-child")).to_have_text("Here it comes.")
    expect(get_user_messages(page, "the whole story")).to_contain_text("Working")
    page.evaluate(COUNT_MUTATIONS_SCRIPT)

    for number, pause in enumerate(pauses[:4]):
        pause.set()
        page.keyboard.type("still typing ")
        expect(last_line).to_have_text(f"End of part {number}.")
        mutations = page.evaluate("takeMutations()")
        assert mutations["elsewhere"] == 0
        assert 0 < mutations["renders"] < len(chunks) / 4
        # Each character is rendered permanently once. Otherwise a render replaces only the unfinished block.
        assert mutations["added"] - mutations["removed"] < len(QUARTER_TEXT)
        assert mutations["removed"] < mutations["renders"] * 100

    expect(get_composer(page)).to_have_value("still typing " * 4)
    expect(last_line).to_be_in_viewport()
    pauses[4].set()
    expect(get_stored_replies(page).last.locator("li")).to_have_count(4 * QUARTER_TEXT.count("- "))


def test_scrolling_up_through_a_very_long_reply_never_jumps(page, site, site_model):
    site_model.on("every part", SECTIONS)
    site.wait_for_reply(site.send("every part", tags=["parts"]))
    open_topic(page, site, "parts")
    expect(page.locator(".stretch")).to_have_count(4)

    assert max(page.evaluate(SCROLL_UP_SCRIPT, 700)) < 2


def test_the_scroll_position_is_kept_when_a_very_long_reply_ends(page, site, site_model):
    chunks = [SECTIONS[offset : offset + 1000] for offset in range(0, len(SECTIONS), 1000)]
    site_model.on("part by part", [*chunks, "The end.\n\n", pause := Pause()])
    open_topic(page, site, "serial")
    submit_message(page, "part by part")
    expect(page.get_by_text("The end.", exact=True)).to_be_in_viewport()
    line = page.locator(".markdown").get_by_text("Part 400", exact=True)
    top = line.evaluate(
        "element => (element.scrollIntoView({block: 'center'}), element.getBoundingClientRect().top)"
    )

    pause.set()

    expect(get_stored_replies(page)).to_have_count(1)
    assert line.bounding_box()["y"] == pytest.approx(top, abs=1)
