"""The base class of the three WeChat fakes.

Each subclass adds `settings`, `credentials`, `address`, `owner_id`, `scan()`, `sign_out()` and `replay()`,
and `simulate_message(text)`, `simulate_file(name, data)` and `simulate_sticker()`, which return a message id.
"""

import asyncio
import html
import re

from aiohttp import web

from tests.fakes.loopback import LoopbackServer

MAX_TEXT_CHARACTERS = 2000
EMOJI_TAG = '<span class="emoji emoji{:x}"></span>'


class FakeWeChat(LoopbackServer):
    rejection_code = 1

    def __init__(self):
        super().__init__()
        self.texts = []  # The texts that the transport sent, in order.
        self.files = []  # (name, data), including images.
        self.images = []  # The data of the files that were sent as image messages.
        self.is_responding = True  # While False, a send is recorded but its response is delayed.
        self.unconfirmed_sends = []  # The indexes in `texts` of sends with a dropped or withheld response.
        self._rejections = []
        self._responses_to_drop = 0
        self._responses_to_withhold = 0
        self._failures = {}
        self._permanent_failures = {}

    def reject_next(self, code=None):
        """Respond to the next send with a success status and a failure in the body."""
        self._rejections.append(code or self.rejection_code)

    def accept_next(self):
        """Queue one successful send between the rejections that `reject_next` queues."""
        self._rejections.append(None)

    def drop_next_response(self):
        """Record the next send, then abort the connection."""
        self._responses_to_drop += 1

    def withhold_next_response(self):
        """Record the next send, and never respond."""
        self._responses_to_withhold += 1

    def fail_next(self, endpoint, **response):
        """Respond to the next request to `endpoint` with `web.Response(**response)`."""
        self._failures[endpoint] = response

    def fail_always(self, endpoint, **response):
        """Respond to every request to `endpoint` with `web.Response(**response)`."""
        self._permanent_failures[endpoint] = response

    def pop_failure(self, endpoint):
        response = self._failures.pop(endpoint, self._permanent_failures.get(endpoint))
        return None if response is None else web.Response(**response)

    def pop_rejection(self):
        return self._rejections.pop(0) if self._rejections else None

    def require(self, condition, violation):
        if not condition:
            self.violations.append(violation)
            raise web.HTTPBadRequest(text=violation)

    def accept_text(self, text):
        self.require(text.strip(), "an empty text")
        self.require(len(text) <= MAX_TEXT_CHARACTERS, f"a text of {len(text)} characters")
        self.texts.append(text)

    def accept_file(self, name, data, is_image=False):
        if is_image:
            self.images.append(data)
        self.files.append((name, data))

    async def wait_until(self, predicate):
        while not predicate():
            await asyncio.sleep(0.005)

    async def apply_response_failures(self, connection):
        await self.wait_until(lambda: self.is_responding)
        if self._responses_to_drop:
            self._responses_to_drop -= 1
            self.unconfirmed_sends.append(len(self.texts) - 1)
            connection.abort()
        elif self._responses_to_withhold:
            self._responses_to_withhold -= 1
            self.unconfirmed_sends.append(len(self.texts) - 1)
            await self.wait_until(connection.is_closing)

    @web.middleware
    async def report_malformed_request(self, request, handler):
        """Record a missing or invalid request field as a protocol violation, instead of returning 500."""
        try:
            return await handler(request)
        except (KeyError, TypeError, ValueError) as error:
            self.require(False, f"malformed {request.path}: {error!r}")


def encode_web_content(text):
    """Encode `text` like Web WeChat: HTML entities, `<br/>` and emoji tags."""
    escaped_text = html.escape(text, quote=False).replace("\n", "<br/>")
    return re.sub("[\U0001f300-\U0001f6ff]", lambda emoji: EMOJI_TAG.format(ord(emoji[0])), escaped_text)
