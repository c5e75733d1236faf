"""The interface between the dispatch service and an agent: `Driver`, its config and its events."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar, Protocol

# Endpoints rarely report a model's reasoning efforts. Every reasoning model supports these values.
ENDPOINT_EFFORTS = ("low", "medium", "high")


class AgentError(Exception):
    """The turn failed. The error message is shown to the user as the cause."""


@dataclass(frozen=True)
class DriverConfig:
    """Everything that a running driver depends on. When any field changes, the driver is replaced."""

    type: str
    context: str  # The id of the agent's conversation history.
    holder: str
    agent_id: int = 0
    preset: str = ""
    model: str = ""
    effort: str = ""  # One of the model's `efforts`.
    permissions: str = "read-only"  # The turn's permission level, for an agent with its own modes.
    guest: bool = False  # A guest's turn: an agent with tools must not load the owner's private context.
    # The project's instructions for pi, if they are shared with guests.
    guest_context_file: Path | None = None
    # For a one-shot request: no tools, history or project context. `workspace` is an empty directory.
    tools_disabled: bool = False
    base_url: str = ""
    api_key: str = field(default="", repr=False)
    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    workspace: Path | None = None  # None for an agent without tools.


@dataclass(frozen=True)
class Image:
    content_type: str
    base64: str


@dataclass(frozen=True)
class Prompt:
    text: str
    images: Sequence[Image] = ()
    # Earlier prompts and replies, oldest first, for a stateless agent.
    history: Sequence[tuple[str, str]] = ()
    system: str = ""  # The system prompt. Used only with `DriverConfig.tools_disabled`.
    # Returns a preamble with the latest turns, for an agent that has lost its history. Blocks.
    load_transcript: Callable[[], str] = str


@dataclass(frozen=True)
class ModelInfo:
    id: str  # A valid value for `DriverConfig.model`.
    name: str
    provider: str = ""
    efforts: Sequence[str] = ()


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class IncompleteNote(TextDelta):
    """The last event of a reply that ended early. `text` states `cause` to the reader."""

    cause: str


@dataclass(frozen=True)
class DiscardText:
    """Removes the last `character_count` characters of the reply, such as the text of a failed attempt."""

    character_count: int


class ToolEffect(Enum):
    READ = auto()
    CHANGE = auto()
    OTHER = auto()


@dataclass(frozen=True)
class ToolRequest:
    """A request to run a tool. `answer(None)` allows the call, and `answer(reason)` denies it."""

    call_id: str
    tool: str
    arguments: Mapping[str, object]
    effect: ToolEffect
    path: Path | None  # The path that the tool reads or changes, or None if that is ambiguous.
    subject: str  # The command or path, in full.
    preview: str  # A diff of the content that the tool would write.
    answer: Callable[[str | None], None]


@dataclass(frozen=True)
class ToolUse:
    """A tool call that runs without approval. A later event with the same `call_id` replaces its details."""

    call_id: str
    tool: str
    arguments: Mapping[str, object]
    subject: str  # The command or path.
    effect: ToolEffect = ToolEffect.OTHER
    path: Path | None = None  # As in `ToolRequest`.


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    output: str
    failed: bool


@dataclass(frozen=True)
class Usage:
    input_tokens: int
    output_tokens: int
    cost: float = 0  # In US dollars.


@dataclass(frozen=True)
class KeepAlive:
    """The agent is making progress without visible output, for example while it reasons."""


DriverEvent = TextDelta | DiscardText | ToolRequest | ToolUse | ToolResult | Usage | KeepAlive


class Driver(Protocol):
    """Serves one session, one turn at a time."""

    # True if the agent can run a tool without a `ToolRequest`, so any prompted turn may have side effects.
    runs_tools_without_approval: ClassVar[bool]

    def __init__(self, config: DriverConfig) -> None: ...

    def run(self, prompt: Prompt) -> AsyncGenerator[DriverEvent]:
        """Yield one turn's events, or raise `AgentError`. After an error or a stop, `close` is called."""

    async def list_models(self) -> list[ModelInfo]:
        """Return the available models, or raise `AgentError`. Needs a config with `tools_disabled`."""

    async def close(self) -> None:
        """Terminate the driver's processes and close its connections."""
