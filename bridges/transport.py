"""The interface between the bridge core and a platform.

A transport listens, renders and sends. The core owns cursors, retries, rate limits, permissions and state,
and a transport calls the core only through its `TransportContext`.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any, Protocol, runtime_checkable

from django import forms
from django.utils.functional import Promise
from django.utils.translation import gettext as _

MAX_RETRY_AFTER_SECONDS = 3600.0  # Upper bound on the retry delay that a platform can request.


class TransportError(Exception):
    """The error text is shown to the owner. It must state the cause and remedy, and contain no secret."""


class TransientError(TransportError):
    """A temporary error. The core retries after `seconds` if set, and otherwise with exponential backoff."""

    def __init__(self, reason: str, seconds: float | None = None) -> None:
        super().__init__(reason)
        self.seconds = seconds


class UploadError(TransientError):
    """A file upload failed, but text may still work. While connected, the core limits the attempts."""


class DeliveryBlockedError(TransportError):
    """The platform rejects further messages until the user writes or signs in again."""


class PermanentError(TransportError):
    """Retrying cannot succeed for this message or file."""


class FileTooLargeError(PermanentError):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(_("It is larger than %d MiB.") % (max_bytes // 2**20))


class ConfigurationError(TransportError):
    """The owner must fix the configuration. The channel stops, and its open deliveries are kept."""


class AuthenticationError(TransportError):
    """The saved login is no longer valid. The core deletes the credentials and waits for a new login."""


class Identity(Enum):
    """How strongly the platform authenticates a sender."""

    ACCOUNT_HOLDER = auto()  # The user who signed the bridge in. Becomes the owner without pairing.
    VERIFIED = auto()  # A unique id that other users cannot spoof.
    NAME_ONLY = auto()  # A display name: enough for a guest, never for an owner or approver.


@dataclass(frozen=True)
class Conversation:
    address: str
    name: str
    group: bool
    # Marks the account holder's chat as private before the first message identifies its peer.
    is_account_holder_chat: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class RemoteFile:
    name: str
    size: int | None
    # Takes `max_bytes`, and is called only for allowed senders. Raises `PermanentError` or `TransientError`.
    fetch: Callable[[int], Awaitable[bytes]]


@dataclass(frozen=True)
class Inbound:
    id: str
    conversation: Conversation
    sender_id: str
    sender_name: str
    text: str
    identity: Identity = Identity.VERIFIED
    sent_at: datetime | None = None
    quote: str = ""  # Quoted or forwarded text: context for the agent, never a command.
    # The remote id of the quoted message, whose text the core looks up if `quote` is empty.
    # For a button click, the id of the message that has the button.
    quoted_id: str = ""
    match_quote_by_text: bool = False  # Find the quoted message by `quote` if `quoted_id` matches none.
    parent_address: str = ""  # For a thread: the address of its parent conversation.
    thread_start_id: str = ""  # For a thread: the id of the message that started it.
    files: Sequence[RemoteFile] = ()
    unsupported_content: str = ""  # Describes unreadable content for a notice, such as "a sticker".
    is_addressed: bool = True  # If False, only pairing codes, controls and ticket threads are handled.
    is_button_click: bool = False  # If True, `text` is the control that the button represents.
    cursors: Mapping[str, str] = field(default_factory=dict)  # Committed together with the message.


class ReceiveStatus(Enum):
    ACCEPTED = auto()
    DUPLICATE = auto()
    REFUSED = auto()  # Unknown sender, exceeded limit, or button click without permission.


@dataclass(frozen=True)
class File:
    name: str
    content_type: str
    data: bytes


@dataclass(frozen=True)
class Outbound:
    """One part of a delivery: a text or a file."""

    address: str
    content: str | File
    nonce: str  # At most 25 letters and digits, identical for every attempt.
    reply_to: str = ""  # The platform's id of the message that this answers.
    ping: Sequence[str] = ()  # The ids of the only users to notify.
    approval: int | None = None  # The number of the approval that this part requests.
    may_be_duplicate: bool = False  # An earlier attempt may have succeeded.
    last_sent_id: str = ""  # The id of the newest part known to have reached `address`.


class ReactionStatus(Enum):
    SEEN = auto()
    DONE = auto()
    FAILED = auto()


class TransportContext(Protocol):
    """The core's API for a running transport. Each write is committed before its method returns."""

    @property
    def credentials(self) -> Mapping[str, Any]:
        """The credentials that the last login saved. Empty before the first login."""

    async def save_credentials(self, credentials: Mapping[str, Any]) -> None:
        """Replace the credentials, which are stored encrypted."""

    @property
    def cursors(self) -> Mapping[str, str]:
        """Read positions, by names that the transport chooses."""

    async def update_cursors(self, cursors: Mapping[str, str]) -> None:
        """Set the values in `cursors`, and keep all other cursors."""

    async def delete_cursors(self, names: Set[str]) -> None: ...

    async def receive(self, inbound: Inbound) -> ReceiveStatus:
        """Pass `inbound` to the core. Idempotent: a repeated message id is ignored."""

    async def was_sent(self, remote_id: str) -> bool:
        """Return whether this channel sent `remote_id`. Waits until in-flight sends are recorded."""

    async def record_sent_id(self, remote_id: str) -> None:
        """Record `remote_id` for `was_sent`, for a message whose `send` call returned no id."""

    async def get_allowed_sender_ids(self) -> Sequence[str]:
        """Return the current ids of the owner, approvers and guests."""

    async def report_connected(self, account: str, warning: str = "") -> None:
        """Report that the transport is connected as `account`. `warning` describes any degraded feature."""

    async def show_qr(self, text: str, scanned: bool = False) -> None:
        """Show the owner a QR code that encodes `text`."""

    async def request_pin(self, is_retry: bool) -> str:
        """Wait for the PIN that the owner's phone shows. `is_retry` means that the last PIN was wrong."""


class Transport(Protocol):
    """Constructed for each run of a channel. Its methods raise subclasses of `TransportError`."""

    async def listen(self) -> None:
        """Pass each message after the cursors to `TransportContext.receive`, oldest first, until cancelled.

        Skip the transport's own messages. After a `TransientError` the core calls `listen` again, and
        sending continues in the meantime.
        """

    def render(self, markdown: str, tags: Sequence[str]) -> list[str]:
        """Return parts that fit the platform's length limit. No I/O."""

    async def send(self, outbound: Outbound) -> str:
        """Return the platform's id of the new message, or "" if it gives none."""

    async def close(self) -> None:
        """Release connections and threads."""


@runtime_checkable
class SupportsLogin(Protocol):
    async def sign_in(self) -> None:
        """Run the requested QR login and save the credentials. Raise `TransientError` on timeout."""


@runtime_checkable
class SupportsReactions(Protocol):
    async def set_reaction_status(
        self, address: str, remote_id: str, status: ReactionStatus, previous_status: ReactionStatus | None
    ) -> None:
        """Show `status` on the user's message `remote_id`, replacing `previous_status`."""


@runtime_checkable
class SupportsTyping(Protocol):
    async def show_typing(self, address: str) -> None:
        """Called every few seconds while a turn runs."""


@runtime_checkable
class SupportsPreviews(Protocol):
    async def show_preview(self, address: str, markdown: str, preview_id: str, nonce: str) -> str:
        """Post a silent preview, or edit `preview_id` if it is set. Return the preview's id."""

    async def remove_preview(self, address: str, preview_id: str) -> None:
        """Delete the preview `preview_id`. A preview that is already deleted is not an error."""


@runtime_checkable
class SupportsThreads(Protocol):
    async def open_thread(self, address: str, remote_id: str, name: str) -> Conversation:
        """Start a thread on the sent message `remote_id`, or return its existing thread."""


@dataclass(frozen=True)
class SetupReport:
    account: str = ""
    invite_url: str = ""
    problems: Sequence[str] = ()


class SecretField(forms.CharField):
    """A setting that is stored encrypted and never shown again."""

    widget = forms.PasswordInput(attrs={"autocomplete": "new-password"})

    def __init__(self, *, address_setting: str = "", **options: Any) -> None:
        """`address_setting` optionally names the setting that holds the address the secret is sent to."""
        super().__init__(**options)
        self.address_setting = address_setting


Settings = Mapping[str, Any]


@dataclass(frozen=True)
class TransportSpec:
    """A transport's static description: its settings form, factory and limits."""

    type: str  # A channel's `type`.
    name: str  # A channel's `transport`.
    label: str | Promise
    # The transport's own settings, named as in a configuration file but in snake case.
    # Its cleaned data is the `Settings` that the callables below get.
    form: Callable[..., forms.Form]
    build_transport: Callable[[Settings, TransportContext], Transport]
    # Returns the conversation for unsolicited messages, from the settings and the saved credentials.
    get_default_conversation: Callable[[Settings, Mapping[str, Any]], Conversation | None]
    format_hint: str  # Tells the agent how to write for the platform.
    requires_pairing: bool = False  # Whether the owner is identified by a pairing code.
    login_warning: str | Promise = ""
    check_setup: Callable[[Settings], SetupReport] | None = None  # Blocks on network requests.
    pause_seconds: float = 0  # The minimum delay between two sends.
    max_parts: int = 5  # A longer reply is sent as an excerpt and a file.
    max_file_bytes: int = 25 * 2**20
    quota: int | None = None  # The number of sends allowed after each inbound message.
    supports_login: bool = False  # Whether the transport is a `SupportsLogin`.
    can_receive: Callable[[Settings], bool] = lambda settings: True  # False for a send-only channel.
    # Identifies the bot or daemon, without its secret. Cursors are reset when the id changes.
    get_source_id: Callable[[Settings], str] = lambda settings: ""
    sender_id_pattern: str = r".+"  # Rejects a display name entered in place of a platform user id.
