"""The request pipeline: header checks, body parsing, injected failures, rate limits and schema validation."""

import asyncio
import json
import re
import time
from email.utils import formatdate
from functools import partial

from aiohttp import web

from tests.fakes.discord.rest import RecordedCall, Routes
from tests.fakes.discord.rules import (
    DiscordApiError,
    ProtocolViolationError,
    build_json_response,
    check_schema,
    require,
)

API_PREFIX = "/api/v10"


def build_application(server):
    application = web.Application(client_max_size=25 * 2**20)
    for method, route, handler in Routes(server).build_route_table():
        application.router.add_route(
            method, API_PREFIX + route, partial(_handle_request, server, route, handler)
        )
    for path in ("/gateway", "/gateway/", "/gateway/resume", "/gateway/resume/"):
        application.router.add_get(path, server.gateway.serve)
    application.router.add_get("/attachments/{file_id}", partial(_handle_download, server))
    application.router.add_route("*", "/{path:.*}", partial(_handle_unknown_route, server))
    return application


async def _handle_request(server, route, handler, request):
    request_line = f"{request.method} {request.path.removeprefix(API_PREFIX)}"
    failure = next(
        (failure for failure in list(server.injected_failures) if failure.should_trigger(request_line)), None
    )
    major_parameter = next(iter(request.match_info.values()), "")
    headers, rate_limit_response = server.buckets.acquire(f"{request.method} {route}", major_parameter)
    try:
        call = RecordedCall(request_line, dict(request.query), *await _read_body(request))
        server.calls.append(call)
        _check_headers(server, route, request.headers)
        if failure and failure.status:
            response = failure.build_response()
        elif rate_limit_response is not None:
            response = rate_limit_response
        else:
            check_schema(request.method, route, call.query, call.body)
            result = handler(call, **request.match_info)
            response = web.Response(status=204) if result is None else build_json_response(result)
    except DiscordApiError as error:
        if isinstance(error, ProtocolViolationError):
            server.violations.append(f"{request_line}: {error}")
        response = error.build_response()
    if failure and failure.is_withheld:
        await asyncio.Event().wait()
    elif failure and not failure.status:
        request.transport.abort()
    response.headers.update(
        headers, Date=formatdate(time.time() + server.guild_state.clock_skew_seconds, usegmt=True)
    )
    return response


def _check_headers(server, route, headers):
    user_agent = headers.get("User-Agent", "")
    require(
        re.match(r"DiscordBot \(\S+,? \S+\)", user_agent), f"User-Agent {user_agent}", status=403, code=40333
    )
    if route.startswith("/webhooks/"):
        require("Authorization" not in headers, "The bot token was sent to a webhook.")
    elif not route.startswith("/interactions/") and headers.get("Authorization") != f"Bot {server.token}":
        raise DiscordApiError(401, 0, "401: Unauthorized")


async def _read_body(request):
    if not request.can_read_body:
        return {}, []
    if request.content_type == "application/json":
        return await request.json(), []
    require(request.content_type == "multipart/form-data", f"Content-Type {request.content_type}")
    body, files = {}, []
    async for part in await request.multipart():
        if part.name == "payload_json":
            body = json.loads(await part.text())
        else:
            require(part.name == f"files[{len(files)}]" and part.filename, f"Unexpected part {part.name}.")
            files.append((part.filename, bytes(await part.read())))
    return body, files


async def _handle_download(server, request):
    if "Authorization" in request.headers:
        server.violations.append("The bot token was sent with a download.")
    failure = next(
        (
            failure
            for failure in list(server.injected_failures)
            if failure.should_trigger(f"GET {request.path}")
        ),
        None,
    )
    if failure:
        return failure.build_response()
    data = server.guild_state.files.get(request.match_info["file_id"])
    if data is None or request.query.get("hm") != "signature":
        return web.Response(status=404, text="This content is no longer available.")
    return web.Response(body=data)


async def _handle_unknown_route(server, request):
    server.violations.append(f"No such route: {request.method} {request.path}")
    return DiscordApiError(404, 0, "404: Not Found").build_response()
