import re

from hypothesis import given
from hypothesis import strategies as st

from bridges.platforms.discord.render import render_markdown
from bridges.splitting import get_utf16_length
from tests.support.markdown_samples import deterministic_settings, parametrize_cases, random_markdown


def extract_code(parts, language):
    return "\n".join(re.search(rf"```{language}\n(.*)\n```", part, re.DOTALL)[1] for part in parts)


@parametrize_cases
def test_each_markdown_case_renders_as_expected(case):
    assert render_markdown(case["markdown"], ["topic"]) == [case["discord"]]


def test_a_long_code_block_is_closed_and_reopened_without_losing_a_line():
    code = "\n".join(f"    value_{number:03} = compute({number:03})  " for number in range(200))

    parts = render_markdown(f"Here it is.\n\n```python\n{code}\n```\n\nThat is all.", [])

    assert len(parts) == 4
    assert all(len(part) <= 2000 and part.count("```") == 2 for part in parts)
    assert extract_code(parts, "python") == code
    assert parts[0].startswith("Here it is.")
    assert parts[-1].endswith("That is all.")


def test_a_long_table_keeps_every_row():
    parts = render_markdown("n | square\n-|-\n" + "".join(f"{n} | {n * n}\n" for n in range(400)), [])
    rows = [line.split() for line in extract_code(parts, "").split("\n")[2:]]
    assert rows == [[str(n), "|", str(n * n)] for n in range(400)]


def test_a_long_paragraph_is_not_split_inside_code_or_bold():
    parts = render_markdown("Run `make all. Then test` and **read it. Then rest** " * 150, [])
    assert len(parts) > 1
    assert all(part.count("`") % 2 == part.count("**") % 2 == 0 for part in parts)


def test_a_blank_reply_has_no_parts_and_a_markup_only_reply_has_one():
    assert render_markdown(" \n", []) == []
    assert render_markdown("```", []) == ["\\`\\`\\`"]


@deterministic_settings
@given(st.text("a `*_\\$|<&>#\t\n", min_size=1).filter(lambda code: code.strip() and "```" not in code))
def test_a_command_is_preserved_exactly(command):
    assert render_markdown(f"Allow?\n```sh\n{command}\n```", []) == [f"Allow?\n\n```sh\n{command}\n```"]


@deterministic_settings
@given(random_markdown, st.sampled_from([1, 60]))
def test_every_part_is_nonblank_within_the_length_limit_and_has_balanced_fences(text, repeat_count):
    parts = render_markdown(text * repeat_count, [])
    assert bool(parts) == bool(text.strip())
    assert all(
        part.strip() and get_utf16_length(part) <= 2000 and part.count("```") % 2 == 0 for part in parts
    )
