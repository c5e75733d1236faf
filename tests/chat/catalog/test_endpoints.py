"""The model catalog's HTTP endpoints, on a running installation."""

import pytest

from tests.fakes.model import ScriptedFailure
from tests.support.installation import build_model_entry, read_frames_until
from tests.support.waiting import wait_until


def wait_for_catalog(installation):
    return wait_until(lambda: not (models := installation.get("models"))["gathering"] and models)


def get_model_ids(models):
    return {group["id"]: [entry["id"] for entry in group["models"]] for group in models["groups"]}


def refresh_catalog(installation):
    installation.post("models/refresh")
    return wait_for_catalog(installation)


def test_models_are_listed_only_for_a_new_changed_or_refreshed_agent(installation, model):
    assert get_model_ids(wait_for_catalog(installation)) == {"scripted": ["scripted"]}
    model.other_models = ["deep"]
    installation.stop()
    installation.start()
    installation.wait_for_reply(installation.send("hello"))
    assert (get_model_ids(wait_for_catalog(installation)), model.model_list_request_count) == (
        {"scripted": ["scripted"]},
        1,
    )

    with installation.socket() as socket:
        assert get_model_ids(refresh_catalog(installation)) == {"scripted": ["scripted", "deep"]}
        read_frames_until(socket, lambda frame: frame["type"] == "models")

    installation.configure(agents=[{**build_model_entry(model), "model": "private"}])
    assert (get_model_ids(wait_for_catalog(installation)), model.model_list_request_count) == (
        {"scripted": ["scripted", "deep", "private"]},
        3,
    )


def test_a_failure_is_stored_for_its_agent_and_keeps_the_known_models(installation, model):
    wait_for_catalog(installation)
    model.other_models = ["deep"]
    refresh_catalog(installation)
    model.model_list_response = ScriptedFailure(500, f"down, {model.api_key}")
    models = refresh_catalog(installation)
    [failure] = models["failures"]
    assert failure["id"] == "scripted" and failure["message"].endswith("down, [secret]")
    assert get_model_ids(models) == {"scripted": ["scripted", "deep"]}

    model.model_list_response = {"data": [{"no": "id"}]}
    assert "format" in refresh_catalog(installation)["failures"][0]["message"]

    model.model_list_response = ScriptedFailure(404)
    models = refresh_catalog(installation)
    assert (get_model_ids(models), models["failures"]) == ({"scripted": ["scripted"]}, [])


@pytest.mark.pi
def test_each_agent_has_its_own_group_or_failure(stopped_installation, model, pi_entry):
    missing_agent = {"id": "gone", "type": "pi", "command": [str(stopped_installation.directory / "absent")]}
    stopped_installation.configure(agents=[pi_entry, missing_agent, build_model_entry(model, default=False)])
    models = wait_for_catalog(installation := stopped_installation.start())
    assert get_model_ids(models).items() >= {"pi/fake": ["fake/scripted"], "scripted": ["scripted"]}.items()
    assert [failure["id"] for failure in models["failures"]] == ["gone"]
    choice = {"provider": "pi/fake", "model": "fake/scripted"}
    assert installation.post("models", role="orchestrator", model=choice)["orchestratorAgent"] == "pi"


@pytest.fixture
def select_model(admin_client, agent):
    return lambda **body: admin_client.post("/super-chat/api/models", body, content_type="application/json")


CHOICE = {"provider": "scripted", "model": "scripted", "reasoningEffort": "high"}


def test_selecting_the_orchestrators_model_enables_the_orchestrator(select_model):
    def update_orchestrator(**body):
        models = select_model(role="orchestrator", **body).json()
        return models["orchestratorEnabled"], models["orchestrator"]

    assert update_orchestrator(model=CHOICE) == (True, CHOICE | {"name": "scripted"})
    assert update_orchestrator(enabled=True) == (True, CHOICE | {"name": "scripted"})
    assert update_orchestrator(model=None) == (True, None)
    assert update_orchestrator(enabled=False) == (False, None)
    assert update_orchestrator(enabled=True) == (True, None)


def test_the_worker_model_is_selected_and_cleared_independently(select_model):
    models = select_model(role="worker", model=CHOICE).json()
    assert (models["worker"], models["orchestratorEnabled"]) == (CHOICE | {"name": "scripted"}, False)
    assert select_model(role="worker", model=None).json()["worker"] is None


@pytest.mark.parametrize(
    "body",
    [
        {"role": "boss", "model": None},
        {"role": "worker"},
        {"role": "worker", "model": "scripted"},
        {"role": "worker", "model": CHOICE | {"model": "other"}},
        {"role": "worker", "model": CHOICE | {"provider": "other"}},
        {"role": "worker", "model": CHOICE | {"reasoningEffort": "huge"}},
        {"role": "worker", "enabled": False},
        {"role": "orchestrator", "enabled": "no"},
    ],
)
def test_an_invalid_selection_is_rejected(select_model, body):
    assert select_model(**body).status_code == 400
