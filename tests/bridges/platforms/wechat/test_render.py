from hypothesis import given
from hypothesis import strategies as st

from bridges.platforms.wechat.render import render_markdown
from bridges.splitting import get_utf16_length
from tests.support.markdown_samples import deterministic_settings, parametrize_cases, random_markdown


@parametrize_cases
def test_each_markdown_case_renders_as_expected(case):
    assert render_markdown(case["markdown"], []) == [case["wechat"]]


def test_a_tagged_reply_is_prefixed_with_its_topics():
    assert render_markdown("**好的**", ["设计"]) == ["「设计」好的"]
    assert render_markdown("reply", ["A", "B"]) == ["「A、B」reply"]


def test_the_topic_prefix_is_not_on_the_same_line_as_code():
    assert render_markdown("```\nmake all\n```", ["ops"]) == ["「ops」\nmake all"]


def test_the_topic_prefix_counts_towards_the_length_limit():
    assert render_markdown("字" * 20, ["设计"], limit=20) == ["「设计」" + "字" * 16, "字" * 4]


def test_long_code_keeps_its_lines_and_indentation():
    code = "\n".join(f"\t  step({number})" for number in range(400))
    parts = render_markdown(f"```python\n{code}\n```", [])
    assert len(parts) > 1
    assert "\n".join(parts) == code


@deterministic_settings
@given(st.text("a `*_\\$|<&>#\t\n", min_size=1, max_size=30).filter(str.strip))
def test_a_command_is_preserved_exactly(command):
    fence = "`" * 31
    assert render_markdown(f"Allow?\n{fence}sh\n{command}\n{fence}", []) == [f"Allow?\n\n{command}"]


@deterministic_settings
@given(random_markdown, st.integers(10, 100))
def test_every_part_is_nonblank_and_within_the_length_limit(text, limit):
    parts = render_markdown(text, ["设计"], limit)
    assert bool(parts) == bool(text.strip())
    assert all(part.strip() and get_utf16_length(part) <= limit for part in parts)
