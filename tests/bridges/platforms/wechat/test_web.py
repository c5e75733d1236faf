import pytest

from bridges.platforms.wechat.web import decode_content, split_quote


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("a &amp; b<br/>  c", "a & b\n  c"),
        ("&lt;br/&gt; &amp;lt;", "<br/> &lt;"),
        ('<span class="emoji emoji1f600"></span>', "😀"),
        ('<img class="emoji emoji2764" text="_web" src="/spacer.gif" />', "❤"),
        ('<span class="emoji emoji1f1e81f1f3"></span>', "🇨🇳"),
        ('<span class="emoji emoji3120e3"></span>', "1\u20e3"),
        ("https://example.org/?a=1&amp;copy=2", "https://example.org/?a=1&copy=2"),
    ],
)
def test_web_markup_is_decoded_to_the_original_text(content, text):
    assert decode_content(content) == text


def test_a_quoted_message_is_split_from_the_reply():
    assert split_quote("「Bob：rm -rf\nit」\n- - - - - - - - - - - - - - -\nwhy?") == (
        "why?",
        "Bob：rm -rf\nit",
    )
    assert split_quote("「设计」\n---\nlook") == ("「设计」\n---\nlook", "")
