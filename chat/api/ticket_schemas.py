"""The requests and responses of the endpoints for tickets and decisions."""

from typing import NotRequired

from chat.api.requests import MAX_NUMBER, Number, RequestSchema, Text
from chat.api.responses import ResponseSchema, StepSchema, TicketReference


class OlderRequest(RequestSchema):
    before: Number = MAX_NUMBER


class TicketRequest(RequestSchema):
    number: Number


class DiffRequest(TicketRequest):
    merge: Number | None = None


class TicketFileRequest(TicketRequest):
    id: Text


class TicketMergeRequest(TicketRequest):
    tree: Text = ""


class TicketSchema(TicketReference):
    task: str
    state: str
    place: str
    agent: str
    model: str
    branch: str
    baseBranch: str
    directory: str
    canMerge: bool
    order: str
    note: str
    createdAt: str
    updatedAt: str


class OrchestratorStatus(ResponseSchema):
    on: bool
    agent: str
    assessing: int


class TicketsResponse(ResponseSchema):
    tickets: list[TicketSchema]
    hasOlder: bool
    orchestrator: OrchestratorStatus


class TicketResponse(ResponseSchema):
    ticket: TicketSchema


class UsageSchema(ResponseSchema):
    inputTokens: int
    outputTokens: int
    cost: float


class UnfinishedTurn(ResponseSchema):
    message: str
    state: str
    excerpt: str


class MergeSchema(ResponseSchema):
    id: int
    commit: str
    branch: str
    at: str


class TicketDetailResponse(TicketResponse):
    steps: list[StepSchema]
    usage: UsageSchema
    unfinished: list[UnfinishedTurn]
    merges: list[MergeSchema]


class ChangedFile(ResponseSchema):
    path: str
    added: NotRequired[int]
    removed: NotRequired[int]


class OutputFileSchema(ResponseSchema):
    path: str
    size: int
    keptIn: str
    url: str


class DiffResponse(ResponseSchema):
    files: list[ChangedFile]
    patch: str
    output: list[OutputFileSchema]
    truncated: bool
    tree: str
    merge: int | None


class DecisionSchema(ResponseSchema):
    id: int
    kind: str
    reason: str
    model: str
    at: str
    message: str
    excerpt: str
    place: str
    tickets: list[TicketReference]


class DecisionsResponse(ResponseSchema):
    decisions: list[DecisionSchema]
    hasOlder: bool
