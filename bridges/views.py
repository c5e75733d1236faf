"""The API's endpoints for channels."""

from typing import Any, Literal

from django.urls import reverse
from ninja import Router

from bridges.actions.channels import sign_out, submit_pin
from bridges.configuration.login import find_channel, start_login
from bridges.models import Channel, Connection, Sender
from bridges.registry import get_specs
from bridges.status import get_status
from chat.api.requests import RequestSchema, SignedInRequest, Text
from chat.api.responses import OkResponse, ResponseSchema

router = Router(tags=["channels"])

WECHAT = "wechat"


class LoginRequest(RequestSchema):
    id: Text = ""
    transport: Text = ""


class ChannelRequest(RequestSchema):
    id: Text


class PinRequest(ChannelRequest):
    pin: Text


class ChannelSchema(ResponseSchema):
    id: str
    name: str
    type: str
    transport: str
    enabled: bool
    state: str
    label: str
    ok: bool
    detail: str
    remedy: str
    account: str
    pairingCode: str
    waitingSenders: int
    adminUrl: str
    canSignIn: bool
    loginWarning: str
    qr: str
    needsPin: bool


class TransportSchema(ResponseSchema):
    name: str
    label: str
    warning: str


class ChannelsResponse(ResponseSchema):
    channels: list[ChannelSchema]
    wechatTransports: list[TransportSchema]


class LoginResponse(OkResponse):
    result: Literal["started", "running"]
    id: str


@router.get("channels", response=ChannelsResponse)
def list_channels(request: SignedInRequest) -> dict[str, Any]:
    return {
        "channels": [_serialize_channel(channel) for channel in Channel.objects.select_related("connection")],
        "wechatTransports": [
            {"name": spec.name, "label": str(spec.label), "warning": str(spec.login_warning)}
            for spec in get_specs(WECHAT)
        ],
    }


def _serialize_channel(channel: Channel) -> dict[str, Any]:
    status = get_status(channel)
    return {
        "id": channel.public_id,
        "name": channel.name,
        "type": channel.type,
        "transport": channel.transport,
        "enabled": channel.enabled,
        "state": status.state,
        "label": str(status.label),
        "ok": status.ok,
        "detail": str(status.detail),
        "remedy": str(status.remedy),
        "account": channel.connection.account,
        "pairingCode": channel.pairing_code,
        "waitingSenders": channel.senders.filter(role=Sender.Role.WAITING).count(),
        "adminUrl": reverse("admin:bridges_channel_change", args=[channel.pk]),
        "canSignIn": channel.spec.supports_login,
        "loginWarning": str(channel.spec.login_warning),
        "qr": status.qr_data_url,
        "needsPin": status.state is Connection.State.PIN,
    }


@router.post("wechat/start", response=LoginResponse)
def start_wechat_login(request: SignedInRequest, params: LoginRequest | None = None) -> dict[str, Any]:
    params = params or LoginRequest()
    channel = start_login(WECHAT, params.id, params.transport)
    result = "running" if get_status(channel).is_signed_in else "started"
    return {"ok": True, "result": result, "id": channel.public_id}


@router.post("wechat/pin", response=OkResponse)
def submit_wechat_pin(request: SignedInRequest, params: PinRequest) -> dict[str, Any]:
    submit_pin(find_channel(WECHAT, params.id), params.pin)
    return {"ok": True}


@router.post("wechat/logout", response=OkResponse)
def sign_out_of_wechat(request: SignedInRequest, params: ChannelRequest) -> dict[str, Any]:
    sign_out(find_channel(WECHAT, params.id))
    return {"ok": True}
