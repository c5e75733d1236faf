"""An ACP agent that calls the fake model, and really executes its tools (bash, read, write, edit).

It requests permission for every tool call except a read inside its working directory, an edit in the mode
"acceptEdits", and any call in the mode "bypassPermissions". It shares no code with the client's library.
The environment variable SCRIPTED_AGENT holds its settings as JSON: see `DEFAULTS`.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import uuid
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

DEFAULTS = {
    "url": "",
    "home": "",  # The directory for session files and log.jsonl (startup arguments and received frames).
    "reopens": "resume",  # Or "load", or "" for neither.
    "modes": ["acceptEdits", "default", "bypassPermissions"],  # The first is the initial mode.
    "images": True,
    "signedIn": True,
    "stopReason": "end_turn",  # None omits the field.
    "tokensInResult": False,
}
SETTINGS = DEFAULTS | json.loads(os.environ["SCRIPTED_AGENT"])
HOME = Path(SETTINGS["home"])
EFFORTS = {"scripted": ["low", "high"], "other": []}
TOOL_KINDS = {"bash": "execute", "read": "read", "write": "edit", "edit": "edit"}
COST_PER_REQUEST = 0.25

sessions, pending_requests, request_ids, write_lock = {}, {}, itertools.count(1), threading.Lock()


class ScriptedRpcError(Exception):
    """`args` are the code, message and data of a JSON-RPC error."""


def send_frame(**message):
    with write_lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def append_log(entry):
    with (HOME / "log.jsonl").open("a") as file:
        file.write(json.dumps(entry) + "\n")


def build_text_block(text):
    return {"type": "text", "text": text}


def build_select_option(category, current_value, values):
    options = [{"value": value, "name": value.title()} for value in values]
    return {"id": category, "name": category, "category": category, "type": "select"} | {
        "currentValue": current_value,
        "options": options,
    }


class ScriptedSession:
    def __init__(self, session_id, cwd):
        self.id, self.cwd, self.file = session_id, Path(cwd), HOME / f"{session_id}.json"
        self.messages, self.cost = json.loads(self.file.read_text()) if self.file.exists() else ([], 0)
        self.mode, self.choices = SETTINGS["modes"][0], {"model": "scripted", "thought_level": "low"}
        sessions[session_id] = self

    def get_state(self):
        options = [build_select_option("model", self.choices["model"], EFFORTS)]
        if efforts := EFFORTS[self.choices["model"]]:
            options.append(build_select_option("thought_level", self.choices["thought_level"], efforts))
        modes = [{"id": mode, "name": mode} for mode in SETTINGS["modes"]]
        return {"configOptions": options, "modes": {"currentModeId": self.mode, "availableModes": modes}}

    def send_update(self, update_type, /, **fields):
        send_frame(
            method="session/update",
            params={"sessionId": self.id, "update": {"sessionUpdate": update_type, **fields}},
        )

    def save_messages(self, **message):
        self.messages.append(message)
        self.file.write_text(json.dumps([self.messages, self.cost]))

    def handle_prompt(self, blocks):
        def convert_block(block):
            if block["type"] == "text":
                return block
            return {
                "type": "image_url",
                "image_url": {"url": f"data:{block['mimeType']};base64,{block['data']}"},
            }

        self.save_messages(role="user", content=list(map(convert_block, blocks)))
        while calls := self.request_completion():
            for call in calls:
                self.save_messages(role="tool", tool_call_id=call["id"], content=self.handle_tool_call(call))
        result = {"stopReason": SETTINGS["stopReason"]} if SETTINGS["stopReason"] else {}
        return result | {"usage": self.usage} if SETTINGS["tokensInResult"] else result

    def request_completion(self):
        url = urlsplit(SETTINGS["url"])
        body = {"model": self.choices["model"], "stream": True, "messages": self.messages}
        body["reasoning_effort"] = self.choices["thought_level"]
        headers = {"Authorization": f"Bearer {os.environ['SCRIPTED_KEY']}"}
        connection = HTTPConnection(url.netloc)
        connection.request("POST", f"{url.path}/chat/completions", json.dumps(body), headers)
        response, text, calls = connection.getresponse(), "", []
        if response.status != 200:
            raise ScriptedRpcError(
                -32603, "Internal error", {"details": json.load(response)["error"]["message"]}
            )
        for chunk in (json.loads(line[6:]) for line in response if line.startswith(b"data: {")):
            delta = chunk["choices"][0]["delta"]
            if "content" in delta:
                text += delta["content"]
                self.send_update("agent_message_chunk", content=build_text_block(delta["content"]))
            if "reasoning_content" in delta:
                self.send_update("agent_thought_chunk", content=build_text_block(delta["reasoning_content"]))
            calls += delta.get("tool_calls", [])
            if usage := chunk.get("usage"):
                self.record_usage(usage)
        self.save_messages(role="assistant", content=text, tool_calls=calls)
        return calls

    def record_usage(self, usage):
        self.cost += COST_PER_REQUEST
        self.send_update("usage_update", used=1, size=9, cost={"amount": self.cost, "currency": "USD"})
        self.usage = {
            "inputTokens": usage["prompt_tokens"],
            "outputTokens": usage["completion_tokens"],
            "totalTokens": usage["total_tokens"],
        }
        if not SETTINGS["tokensInResult"]:
            self.send_update("token_usage", usage=self.usage)

    def handle_tool_call(self, call):
        tool, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        path = (self.cwd / arguments["path"]).resolve() if "path" in arguments else None
        # Like real agents, send the arguments in a later update, and only the id in the permission request.
        self.send_update(
            "tool_call", toolCallId=call["id"], title=tool, name=tool, kind=TOOL_KINDS.get(tool, "other")
        )
        details = {"rawInput": arguments, "locations": [{"path": str(path)}] if path else []}
        if TOOL_KINDS.get(tool) == "edit":
            edits = arguments.get("edits") or [{"newText": arguments["content"]}]
            details["content"] = [{"type": "diff", "path": str(path), **edit} for edit in edits]
        self.send_update("tool_call_update", toolCallId=call["id"], **details)
        is_preapproved = self.mode == "bypassPermissions" or (
            tool == "read" and path.is_relative_to(self.cwd)
        )
        is_preapproved |= self.mode == "acceptEdits" and TOOL_KINDS.get(tool) == "edit"
        try:
            if not (is_preapproved or self.request_permission(call["id"])):
                raise PermissionError("The user refused.")
            output, status = self.run_tool(tool, arguments, path), "completed"
        except OSError as error:
            output, status = str(error), "failed"
        content = [{"type": "content", "content": build_text_block(output)}]
        self.send_update("tool_call_update", toolCallId=call["id"], status=status, content=content)
        return output

    def request_permission(self, call_id):
        kinds = ("allow_always", "allow_once", "reject_once")
        options = [{"optionId": f"id-{kind}", "name": kind, "kind": kind} for kind in kinds]
        responses = pending_requests[request_id := next(request_ids)] = queue.Queue()
        params = {"sessionId": self.id, "toolCall": {"toolCallId": call_id}, "options": options}
        send_frame(id=request_id, method="session/request_permission", params=params)
        return responses.get()["result"]["outcome"].get("optionId") == "id-allow_once"

    def run_tool(self, tool, arguments, path):
        if tool == "bash":
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = subprocess.run(["bash", "-c", arguments["command"]], cwd=self.cwd, text=True, **streams)
            if process.returncode:
                raise OSError(process.stdout)
            return process.stdout
        if tool == "read":
            return path.read_text()
        if tool not in TOOL_KINDS:
            raise OSError(f"There is no tool {tool}.")
        text = arguments["content"] if tool == "write" else path.read_text()
        for edit in arguments.get("edits", []):
            text = text.replace(edit["oldText"], edit["newText"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return "Written."


def handle_method(method, params):
    if method == "initialize":
        capabilities = {
            "loadSession": SETTINGS["reopens"] == "load",
            "sessionCapabilities": {"resume": {}} if SETTINGS["reopens"] == "resume" else {},
            "promptCapabilities": {"image": SETTINGS["images"]},
        }
        return {"protocolVersion": 1, "agentCapabilities": capabilities}
    if not SETTINGS["signedIn"]:
        raise ScriptedRpcError(-32000, "Authentication required", None)
    if method == "session/new":
        session = ScriptedSession(uuid.uuid4().hex, params["cwd"])
        return {"sessionId": session.id, **session.get_state()}
    if method == f"session/{SETTINGS['reopens']}":
        try:
            session = ScriptedSession(params["sessionId"], params["cwd"])
        except ValueError:
            os._exit(1)  # Simulate a crash on a corrupt session file.
        if not session.messages:
            raise ScriptedRpcError(-32602, "No such session", None)
        for message in session.messages if method == "session/load" else ():
            if message["role"] == "assistant":
                session.send_update("agent_message_chunk", content=build_text_block(message["content"]))
        return session.get_state()
    session = sessions[params["sessionId"]]
    if method == "session/set_mode":
        session.mode = params["modeId"]
        return {}
    if method == "session/set_config_option":
        session.choices[params["configId"]] = params["value"]
        return {"configOptions": session.get_state()["configOptions"]}
    if method == "session/prompt":
        return session.handle_prompt(params["prompt"])
    raise ScriptedRpcError(-32601, "Method not found", None)


def handle_request(request):
    try:
        send_frame(id=request["id"], result=handle_method(request["method"], request["params"]))
    except ScriptedRpcError as rpc_error:
        send_frame(
            id=request["id"], error=dict(zip(("code", "message", "data"), rpc_error.args, strict=True))
        )
    except Exception as error:
        send_frame(id=request["id"], error={"code": -32603, "message": repr(error)})


def main():
    HOME.mkdir(exist_ok=True)
    preset_prefixes = ("DSH_", "OPENCODE_", "GEMINI_MODEL")
    variables = {name: value for name, value in os.environ.items() if name.startswith(preset_prefixes)}
    append_log({"method": "start", "params": {"arguments": sys.argv[1:], "env": variables}})
    print("A banner, which is not JSON.", flush=True)
    for message in map(json.loads, sys.stdin):
        append_log(message)
        if "method" not in message:
            pending_requests.pop(message["id"]).put(message)
        elif "id" in message:
            threading.Thread(target=handle_request, args=[message], daemon=True).start()
    os._exit(0)  # Leaves child processes running, for the client to kill.


if __name__ == "__main__":
    main()
