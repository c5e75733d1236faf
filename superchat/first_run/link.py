"""The one-time setup link. It is printed only to the terminal, and is invalid once an owner exists."""

import secrets

from django.contrib.auth.models import User
from django.utils.crypto import constant_time_compare

from chat.runtime.actions import action
from superchat.models import FirstRunLink


def has_owner() -> bool:
    return User.objects.filter(is_superuser=True).exists()


def get_first_run_path() -> str | None:
    """Write only if a link must be created or deleted, so that startup does not need a writable disk."""
    return _refresh_link() if not has_owner() or FirstRunLink.objects.exists() else None


@action
def _refresh_link() -> str | None:
    if has_owner():
        FirstRunLink.objects.all().delete()
        return None
    link = FirstRunLink.objects.first() or FirstRunLink.objects.create(token=secrets.token_urlsafe(24))
    return f"/first-run/{link.token}/"


def is_token_valid(token: str) -> bool:
    link = FirstRunLink.objects.first()
    return link is not None and constant_time_compare(token, link.token) and not has_owner()


@action
def redeem_link(token: str, owner: User) -> bool:
    """Save `owner` if `token` is valid. Of concurrent submissions, only one succeeds."""
    if is_valid := is_token_valid(token):
        owner.save()
        FirstRunLink.objects.all().delete()
    return is_valid
