from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from chat.inbound.actions import IncomingMessage, receive_message
from chat.models import Place
from chat.stream.authors import Author
from chat.tickets.settings import update_work_settings
from superchat.first_run.forms import FirstAgentForm, OwnerForm
from superchat.first_run.link import is_token_valid, redeem_link


def create_owner(request: HttpRequest, token: str) -> HttpResponse:
    if not is_token_valid(token):
        return redirect("panel")
    form = OwnerForm(request.POST or None)
    if not form.is_valid():
        return render(request, "superchat/first_run_owner.html", {"form": form})
    owner = form.save(commit=False)
    if not redeem_link(token, owner):
        return redirect("panel")
    login(request, owner)
    return redirect("setup-agent")


def choose_agent(request: HttpRequest) -> HttpResponse:
    form = FirstAgentForm(request.POST or None)
    if not form.is_valid():
        return render(request, "superchat/first_run_agent.html", {"form": form})
    agent = form.agent_form.store()
    if form.cleaned_data["orchestrator"]:
        update_work_settings(orchestrator=agent, orchestrator_model="", orchestrator_effort="")
    owner = Author(request.user.get_username(), owner=True)
    receive_message(
        IncomingMessage(
            Place.get_panel(),
            owner,
            _("This is a test message. Say hello in one short sentence."),
            language=get_language(),
        )
    )
    return redirect("panel")
