import pytest

from chat.agents.actions import save_agent
from chat.agents.driver import ModelInfo
from chat.catalog.actions import claim_catalog, store_models
from chat.catalog.lookup import find_model
from chat.models import Agent
from chat.utils.errors import InvalidRequestError


def create_agent_with_models(name, *models, type="pi", **settings):
    save_agent(agent := Agent(name=name, type=type, **settings))
    if claim_catalog(agent.pk, "h", ""):
        store_models(agent, "h", models)
    return agent


@pytest.fixture
def pi(db):
    return create_agent_with_models(
        "pi",
        ModelInfo("north/deep", "Deep Thought", "north", ("low", "high")),
        ModelInfo("north/twin", "Twin", "north"),
        ModelInfo("south/twin", "Twin", "south"),
        ModelInfo("south/decoy", "deep", "south"),
        ModelInfo("south/old@2024", "Old", "south", ("low",)),
    )


@pytest.mark.parametrize(
    ("name", "model", "effort"),
    [
        ("north/twin", "north/twin", ""),
        ("SOUTH:Twin", "south/twin", ""),
        ("deep", "north/deep", ""),
        ("deep thought", "north/deep", ""),
        ("Deep@HIGH", "north/deep", "high"),
        ("old@2024", "south/old@2024", ""),
        ("old@2024@low", "south/old@2024", "low"),
    ],
)
def test_a_model_is_found_by_provider_then_id_then_name_then_effort(pi, name, model, effort):
    choice = find_model(name, None)
    assert (choice.agent, choice.model, choice.effort) == (pi, model, effort)
    assert choice.label == (f"{model}@{effort}" if effort else model)


@pytest.mark.parametrize(
    ("name", "expected_error"),
    [
        ("twin", "several models: north/twin, south/twin."),
        ("deap", "closest are: north/deep, "),
        ("deap@high", "closest are: north/deep, "),
        ("deep@max", "It has: low, high."),
        ("north/twin@low", "no choice of reasoning effort"),
    ],
)
def test_an_ambiguous_or_unknown_name_is_rejected_with_the_candidates(pi, name, expected_error):
    with pytest.raises(InvalidRequestError) as error:
        find_model(name, pi)
    assert expected_error in str(error.value)


def test_the_preferred_agent_takes_precedence_and_an_agent_prefix_disambiguates(pi):
    other_agent = create_agent_with_models(
        "other", ModelInfo("north/deep", "Deep", "north"), ModelInfo("only", "Only")
    )
    assert [find_model("deep", agent).agent for agent in (pi, other_agent)] == [pi, other_agent]
    assert find_model("only", pi).agent == other_agent
    with pytest.raises(InvalidRequestError, match="pi/north/deep, other/north/deep"):
        find_model("deep", None)
    assert find_model("other/north/deep", pi).agent == other_agent


@pytest.mark.parametrize("name", ["north-official/m1", "north-official:m1", "m1"])
def test_a_provider_is_matched_by_id_regardless_of_its_group_name(db, name):
    create_agent_with_models("dsh", ModelInfo("north-official/m1", "First", "North"), type="acp")
    assert find_model(name, None).label == "north-official/m1"


def test_a_changed_agent_keeps_only_its_configured_model_until_the_next_refresh(pi):
    pi.model = "west/new"
    save_agent(pi)
    assert find_model("new", None).model == "west/new"
    with pytest.raises(InvalidRequestError):
        find_model("deep", None)


def test_an_attached_pi_lists_no_models(db):
    create_agent_with_models("terminal", type="attached", model="m")
    with pytest.raises(InvalidRequestError, match="No agent has listed"):
        find_model("m", None)


def test_the_suggestions_from_a_large_catalog_are_truncated(db):
    create_agent_with_models("many", *(ModelInfo(f"m{number}x", "M") for number in range(500)))
    with pytest.raises(InvalidRequestError, match=r"are: m321x(, m\d+x){7}, …"):
        find_model("m321", None)
