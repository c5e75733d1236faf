import pytest

from bridges.platforms.discord import SPEC
from tests.support.discord_transport import build_form, build_settings


def test_a_pasted_token_is_trimmed():
    form = build_form(bot_token="  Bot abc.def\n")
    assert form.is_valid()
    assert form.cleaned_data["bot_token"] == "abc.def"


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({}, "bot_token"),
        ({"bot_token": "two words"}, "bot_token"),
        ({"bot_token": "t", "channel": "#general"}, "channel"),
        ({"bot_token": "t", "direct_messages": False}, "channel"),
        ({"bot_token": "t", "poll_seconds": 0}, "poll_seconds"),
        ({"webhook_url": "example.org/hook"}, "webhook_url"),
    ],
)
def test_a_validation_error_is_shown_on_its_field(settings, field):
    assert list(build_form(**settings).errors) == [field]


def test_a_valid_setup_reports_the_bots_name_and_invite_url(discord):
    report = SPEC.check_setup(build_settings(discord, webhook_url=discord.webhook_url))
    assert (report.account, report.problems) == ("Superbot", [])
    assert report.invite_url.endswith(f"client_id={discord.bot_id}&scope=bot&permissions=309237763136")


def test_a_missing_intent_and_missing_permissions_are_reported(discord):
    discord.guild_state.message_content = False
    discord.deny_permission("READ_MESSAGE_HISTORY")
    discord.guild_state.granted_permissions.remove("ATTACH_FILES")
    intent_problem, permissions_problem = SPEC.check_setup(
        build_settings(discord, channel=discord.add_thread("work"))
    ).problems
    assert "Message Content Intent" in intent_problem
    assert "lacks: Read Message History, Attach Files." in permissions_problem


def test_an_administrator_has_no_missing_permissions(discord):
    discord.guild_state.granted_permissions = {"ADMINISTRATOR"}
    assert SPEC.check_setup(build_settings(discord)).problems == []


def test_a_bot_without_channel_access_gets_the_invite_url(discord):
    discord.deny_permission("VIEW_CHANNEL")
    report = SPEC.check_setup(build_settings(discord))
    assert report.invite_url
    assert "Invite it" in report.problems[0]


def test_an_invalid_token_and_a_webhook_of_another_channel_are_reported(discord):
    settings = build_settings(discord, bot_token="wrong", channel="5", webhook_url=discord.webhook_url)
    token_problem, webhook_problem = SPEC.check_setup(settings).problems
    assert "refuses the bot token" in token_problem
    assert "another channel" in webhook_problem
