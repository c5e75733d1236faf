import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.utils.tag_parser import build_topic_key, clean_topic_name, extract_tags
from tests.support.markdown_samples import deterministic_settings


@pytest.mark.parametrize("separator", ["\u2005", " ", "\u3000"])
def test_a_tag_is_removed_with_any_space_that_wechat_appends(separator):
    assert extract_tags(f"@设计{separator}看下首页") == ("看下首页", ["设计"])


@pytest.mark.parametrize(
    ("text", "body", "tags"),
    [
        ("@web fix the button", "fix the button", ["web"]),
        ("fix the button @web @ui\n", "fix the button", ["web", "ui"]),
        ("@web, @front-end fix it @c++", "fix it", ["web", "front-end", "c++"]),
        ("@Deploy @deploy now @DEPLOY", "now", ["Deploy"]),
        ("@设计@前端 看下", "看下", ["设计", "前端"]),
        ("@设计：看下", "：看下", ["设计"]),
        ("fix @ui the button", "fix @ui the button", ["ui"]),
        ("why use @property?", "why use @property?", ["property"]),
        ("fix it (@ui) today", "fix it (@ui) today", ["ui"]),
        ("看看@设计 好吗", "看看 好吗", ["设计"]),
        ("看看 @设计\u2005好吗", "看看 好吗", ["设计"]),
        ("@🚀 ship", "ship", ["🚀"]),
        ("@ops", "@ops", ["ops"]),
        ("@e\u0301quipe salut", "salut", ["équipe"]),
        ("@web\n    indented\n\n\nend  ", "    indented\n\n\nend  ", ["web"]),
        ("一\n  @设计 二\n\n三", "一\n  二\n\n三", ["设计"]),
        ("@web\nclass names are wrong", "class names are wrong", ["web"]),
        ("```\n@a\n```\n@web", "```\n@a\n```", ["web"]),
        ("```\n@a\n``` @web", "```\n@a\n```", ["web"]),
        ("it`s broken @web", "it`s broken", ["web"]),
        ("看 https://example.org，@设计", "看 https://example.org，", ["设计"]),
    ],
)
def test_tags_are_extracted_and_the_remaining_text_is_unchanged(text, body, tags):
    assert extract_tags(text) == (body, tags)


@pytest.mark.parametrize(
    "text",
    [
        "mail a@example.org",
        "mail 张三@example.org or josé@host",
        "bump @types/node",
        "@v1.2 ship",
        "meet @10:30",
        "follow @bob@social.example",
        "see https://example.org/@bob and https://example.org/?@bob",
        "use `@cache` or `` ` @cache ``",
        "```python\n@cache\n```",
        "look ```\n@cache\n\n@other\n```",
        "~~~\n@cache",
        "````\n```\n@cache\n```\n````",
        "code:\n\n    @cache\n\t@other",
        "@property\ndef name(self): ...",
        "@final\n@dataclass(frozen=True)\nclass Point:",
        "@Override\npublic void run() {",
        '@app.route("/")',
        "@foo(1)",
        "@here @everyone @Everyone @所有人",
        "<@123> <@!123> <@&42>",
        '@"Li @Lei" hello',
        "@\u200beveryone",
        "@a`b @cache c`",
        "@@ -1,3 +1,4 @@",
        "git log @{upstream} @ home",
        "@" + "a" * 61,
    ],
)
def test_text_that_only_looks_like_a_tag_is_untouched(text):
    assert extract_tags(text) == (text, [])


def test_no_tag_is_truncated_or_dropped():
    names = [f"t{number}" for number in range(12)] + ["a" * 60]
    assert extract_tags(" ".join(f"@{name}" for name in names) + " go") == ("go", names)


@pytest.mark.parametrize("unit", ["@", "`", "`` ` ", '@"', "://", " ", "@a.b", "\u0301", "\n"])
def test_a_long_repeated_sequence_does_not_hide_the_preceding_tag(unit):
    long_text = "x" + unit * (100_000 // len(unit))
    assert extract_tags(f"@web {long_text}") == (long_text, ["web"])


@pytest.mark.parametrize(
    ("first_spelling", "second_spelling"),
    [
        ("Deploy", "deploy"),
        ("Équipe", "e\u0301quipe"),
        ("ＷＥＢ", "web"),
        ("Straße", "STRASSE"),
        (" a\tb", "a b"),
    ],
)
def test_spellings_of_one_topic_share_a_key(first_spelling, second_spelling):
    assert build_topic_key(first_spelling) == build_topic_key(second_spelling)


def test_an_accent_makes_a_different_topic():
    assert build_topic_key("résumé") != build_topic_key("resume")


def test_a_topic_name_is_normalized_to_one_line_and_not_truncated():
    assert clean_topic_name("  E\u0301quipe\x00\n web\u3000") == "Équipe web"
    assert clean_topic_name("a" * 100) == "a" * 100


message_texts = st.lists(
    st.sampled_from(["@", "@web", "@Web", "@设计", "word", " ", "\n", "\t", "`", ".", "，"])
)


@deterministic_settings
@given(message_texts.map("".join))
def test_only_tags_and_their_separators_are_removed_from_the_text(text):
    body, tags = extract_tags(text)
    remaining = iter(text)
    assert all(character in remaining for character in body)
    assert [body.count(symbol) for symbol in "`."] == [text.count(symbol) for symbol in "`."]
    assert len({build_topic_key(tag) for tag in tags}) == len(tags)
    assert body.strip() if tags else body == text
