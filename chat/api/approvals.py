from typing import Literal

from ninja import Router

from chat.api.requests import Number, RequestSchema, SignedInRequest
from chat.api.responses import OkResponse
from chat.models import Place
from chat.serializers import JsonObject
from chat.turns.approvals import decide_approval
from chat.utils.control_parser import ControlType

router = Router(tags=["approvals"])

CONTROL_TYPES = {"allow": ControlType.ALLOW, "allow-all": ControlType.ALLOW_ALL, "deny": ControlType.DENY}


class AnswerRequest(RequestSchema):
    number: Number
    answer: Literal["allow", "allow-all", "deny"]


@router.post("approvals", response=OkResponse)
def answer_approval(request: SignedInRequest, params: AnswerRequest) -> JsonObject:
    decide_approval(params.number, CONTROL_TYPES[params.answer], request.author, Place.get_panel())
    return {"ok": True}
