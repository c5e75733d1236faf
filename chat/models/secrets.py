import base64
import json
import re
from collections import deque
from functools import lru_cache
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.db import models
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

_SECRET_NAME_PATTERN = re.compile(
    r"(KEY|TOKEN|SECRET|PASS(WORD|WD)?|COOKIE|TICKET|CREDENTIAL|_PAT|^SID)S?$", re.I
)

recent_ciphertexts: deque[str] = deque(maxlen=500)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME_PATTERN.search(name))


class UnreadableSecretError(Exception):
    def __str__(self) -> str:
        return _("A saved secret cannot be read: secret.key has changed. Enter it again in the admin.")


class Secret(models.Model):
    """A JSON value, encrypted with the home's secret key."""

    ciphertext = models.TextField()

    def __str__(self) -> str:
        return f"Secret {self.pk}"

    @classmethod
    def store_value(cls, value: Any, secret: Secret | None = None) -> Secret:
        """Encrypt `value` into `secret`, or into a new row if `secret` is None."""
        secret = secret or cls()
        secret.ciphertext = _get_cipher(settings.SECRET_KEY).encrypt(json.dumps(value).encode()).decode()
        secret.save()
        return secret

    def decrypt(self) -> Any:
        return decrypt_value(self.ciphertext)


def decrypt_value(ciphertext: str) -> Any:
    if ciphertext not in tuple(recent_ciphertexts):  # A copy, since other threads append.
        recent_ciphertexts.append(ciphertext)
    try:
        return json.loads(_decrypt_bytes(settings.SECRET_KEY, ciphertext))
    except InvalidToken:
        raise UnreadableSecretError from None


@lru_cache
def _decrypt_bytes(secret_key: str, ciphertext: str) -> bytes:
    """Cached, because every turn decrypts its agent's key."""
    return _get_cipher(secret_key).decrypt(ciphertext)


@lru_cache
def _get_cipher(secret_key: str) -> Fernet:
    key = salted_hmac("chat.Secret", "fernet", secret_key, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))
