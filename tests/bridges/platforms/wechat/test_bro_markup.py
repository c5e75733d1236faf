import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.platforms.wechat.bro import SPEC
from bridges.platforms.wechat.bro.markup import escape_markup, is_markup_free
from tests.fakes.transport_context import RecordingContext
from tests.fakes.wechat_bro import FakeWeChatBro
from tests.support.markdown_samples import deterministic_settings
from tests.support.wechat_transport import build_outbound, build_transport


async def deliver_markdown(markdown):
    with FakeWeChatBro() as daemon:
        transport = build_transport(SPEC, RecordingContext(), daemon.settings)
        for part in transport.render(markdown, []):
            await transport.send(build_outbound("filehelper", part))
    return daemon


async def test_ordinary_code_and_lists_are_sent_as_one_text_message():
    daemon = await deliver_markdown(
        "**Do** this:\n\n1. Run `ls *.py`\n2. Then:\n\n```sh\npytest -q tests/__init__.py\n```"
    )
    assert daemon.texts == ["Do this:\n\n1.\u00a0Run ls *.py\n2.\u00a0Then:\n\npytest -q tests/__init__.py"]
    assert daemon.files == []


@pytest.mark.parametrize(
    "code",
    [
        "rm *.o *.a",
        "echo `date`",
        "# set up\nmake",
        "steps:\n- test\n---",
        "1. first",
        "cat <in >out &amp;",
        'NSLog(@"hi"); ~~x~~',
        "```mermaid\ngraph TD\n```",
    ],
)
async def test_code_that_the_daemon_would_reformat_is_also_sent_as_a_file(code):
    daemon = await deliver_markdown(f"````\n{code}\n````")
    [escaped_text] = daemon.texts
    assert "Copy from the file" in escaped_text
    assert daemon.files == [("message.txt", code.encode())]


@deterministic_settings
@given(st.text(alphabet='`*~#->1. \n@"<&;a', max_size=30))
def test_escaped_text_has_the_same_length_and_no_markup(text):
    assert len(escape_markup(text)) == len(text)
    assert is_markup_free(escape_markup(text))
