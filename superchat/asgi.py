import os
from typing import Any

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "superchat.settings")
django_application = get_asgi_application()

# These need the apps to be loaded.
from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.contrib.staticfiles.finders import AppDirectoriesFinder
from django.urls import path, re_path
from servestatic import ServeStaticASGI

from chat.api.stream_consumer import StreamConsumer
from chat.api.terminal_consumer import TerminalConsumer
from chat.runtime.storage_errors import describe_failed_write, is_storage_error
from superchat.access.guard import guard_application, reject_request, reject_socket

# Served from the apps' directories and always revalidated: no collectstatic step, and no stale file.
static_application = ServeStaticASGI(django_application, max_age=0, allow_all_origins=False)
for storage in AppDirectoriesFinder().storages.values():
    # ServeStatic matches the path without the ASGI root_path.
    static_application.add_files(storage.location, settings.STATIC_URL.removeprefix(settings.PATH_PREFIX))


async def handle_http(scope: Any, receive: Any, send: Any) -> None:
    """Django spools a large body to disk before its exception handlers are active."""
    try:
        await static_application(scope, receive, send)
    except OSError as error:
        if not is_storage_error(error):
            raise
        await reject_request(send, 503, describe_failed_write(error))


websocket_patterns: list[Any] = [
    path("super-chat/ws", StreamConsumer.as_asgi()),  # type: ignore[arg-type]
    path("super-chat/attached", TerminalConsumer.as_asgi()),  # type: ignore[arg-type]
    re_path("", reject_socket),  # type: ignore[arg-type]
]
application = guard_application(
    ProtocolTypeRouter({"http": handle_http, "websocket": URLRouter(websocket_patterns)})
)
