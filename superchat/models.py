import hashlib
import secrets

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class ApiToken(models.Model):
    """A bearer token with the owner's permissions. Only its hash is stored."""

    name = models.CharField(_("name"), max_length=200)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)

    class Meta:
        verbose_name = _("API token")
        verbose_name_plural = _("API tokens")

    def __str__(self) -> str:
        return self.name

    @classmethod
    def issue(cls, name: str) -> str:
        token = f"sc_{secrets.token_urlsafe(32)}"
        cls.objects.create(name=name, digest=_hash_token(token))
        return token

    @classmethod
    def find(cls, token: str) -> ApiToken | None:
        return cls.objects.filter(digest=_hash_token(token)).first()


class FirstRunLink(models.Model):
    token = models.CharField(max_length=64)

    def __str__(self) -> str:
        return "First-run link"


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
