import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.agents.actions import save_agent
from chat.dispatch.draft import Draft
from chat.models import Agent, Secret, Turn
from chat.runtime.masking import Masker, get_masker
from superchat.models import ApiToken
from tests.fakes.model import ScriptedFailure
from tests.support.stream import request_reply

SECRETS = ["abababab", "abababab-longer", "babbabbab"]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(["a", "b", "ab", "abab", "bab", "-long", "er", " ", *SECRETS]), max_size=20))
def test_masking_a_stream_equals_masking_the_whole(chunks):
    draft = Draft(masker := Masker(SECRETS))
    assert "".join(map(draft.append, chunks)) + draft.finish() == masker.mask("".join(chunks))


def test_an_api_token_is_masked_at_every_chunk_boundary(db):
    text = f"it is {ApiToken.issue('script')}, not sc_this"
    for split_index in range(len(text)):
        draft = Draft(Masker([]))
        assert (
            draft.append(text[:split_index]) + draft.append(text[split_index:]) + draft.finish()
            == "it is [secret], not sc_this"
        )
    assert Masker([]).mask_bytes(text.encode()) == b"it is [secret], not sc_this"


def test_a_surrogate_pair_split_between_two_chunks_is_rejoined():
    draft = Draft(Masker([]))
    assert draft.append("ok \ud83d") + draft.append("\ude00") == "ok 😀"


def test_only_variables_named_as_secrets_and_long_enough_are_masked(db):
    variables = {"DEEPSEEK_API_KEY": 'quo"ted-key', "CONFIG_DIR": "/etc/some/where"}
    save_agent(Agent(name="pi", type="pi"), "x", variables)
    text = 'x quo"ted-key {"key": "quo\\"ted-key"} /etc/some/where'
    assert get_masker().mask(text) == 'x [secret] {"key": "[secret]"} /etc/some/where'


async def test_a_key_that_the_model_repeats_is_masked_before_it_is_stored(agent, dispatcher, model):
    model.on("reply", ["It is ", model.api_key[:9], 0.05, model.api_key[9:], ", plum"])
    model.on("error", ScriptedFailure(400, f"Bad key {model.api_key}"))
    assert (await request_reply(f"reply with {model.api_key}")).text == "It is [secret], plum"
    assert (await request_reply("error")).text.endswith("Bad key [secret]")
    assert not await Turn.objects.filter(prompt__contains=model.api_key).aexists()


def test_a_webhooks_token_is_a_secret_without_its_url(db):
    Secret.store_value(
        f"https://chat.example.org/api/webhooks/1/{(token := 'pear-2207-not-a-real-token')}?wait=true"
    )
    assert get_masker().mask(f"It is {token}.") == "It is [secret]."


def test_a_logged_traceback_contains_no_decrypted_secret(db):
    [console_handler] = [handler for handler in logging.getLogger().handlers if handler.name == "console"]
    with pytest.raises(ValueError) as failure:
        int(Secret.store_value("fig-5120-not-a-real-key").decrypt())
    line = console_handler.format(
        logging.makeLogRecord({"exc_info": (failure.type, failure.value, failure.tb)})
    )
    assert line.endswith("invalid literal for int() with base 10: '[secret]'")
