import json

import requests

from tests.fakes.model import ScriptedToolCall, get_last_prompt
from tests.support.installation import build_discord_entry
from tests.support.waiting import wait_until


def test_attachments_work_with_a_non_filesystem_storage_backend(
    stopped_installation, model, discord, acp_entry
):
    installation, initial_files = stopped_installation, [*stopped_installation.home.glob("files/*")]
    installation.env |= {
        "SUPERCHAT_DISCORD_API_URL": discord.api_url,
        "SUPERCHAT_STORAGE": json.dumps({"BACKEND": "django.core.files.storage.InMemoryStorage"}),
    }
    installation.configure(
        agents=[acp_entry | {"permissions": "full"}], channels=[build_discord_entry(discord)]
    )
    installation.start()
    wait_until(lambda: installation.get("channels")["channels"][0]["ok"])

    form = {"data": {"json": json.dumps({"text": "look"})}, "files": {"files": ("a.txt", b"uploaded")}}
    installation.wait_for_reply(installation.request("POST", "chat", **form).json()["message"]["id"])
    assert "uploaded" in model.prompts[-1]
    discord.simulate_message("look", files={"b.bin": b"\0\1"})
    wait_until(discord.get_texts)
    prompt = get_last_prompt(model.requests[-1])
    input_path, output_directory = (
        prompt.split("saved as ")[1].rstrip("]"),
        prompt.split("in the folder ")[1].split()[0],
    )
    model.on(
        "return",
        ScriptedToolCall(
            "bash", command=f"mkdir -p {output_directory} && cp {input_path} {output_directory}"
        ),
        "Here.",
    )
    discord.simulate_message("return it")
    assert wait_until(discord.get_files) == [("b.bin", b"\0\1")]

    token_headers = {"Authorization": f"Bearer {installation.token}"}
    urls = [
        installation.url + file["url"]
        for message in installation.get_messages()
        for file in message.get("files", [])
    ]
    assert [requests.get(url, headers=token_headers).content for url in urls] == [
        b"uploaded",
        b"\0\1",
        b"\0\1",
    ]
    assert [*installation.home.glob("files/*")] == initial_files
    installation.stop()
