"""Replaces the values of configured secrets with `MASK` in agent output."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from urllib.parse import parse_qsl, unquote, urlsplit

from django.conf import settings
from django.db.models import QuerySet

from chat.models import Agent, Secret, UnreadableSecretError
from chat.models.secrets import decrypt_value, is_secret_name, recent_ciphertexts
from chat.runtime.url_credentials import find_credentials, find_query_parameters, list_encodings
from chat.utils.compiled_queries import compiled_query

MASK = "[secret]"
# Local models take keys such as "x" or "ollama", and masking those would garble ordinary text.
MIN_SECRET_LENGTH = 8
MIN_MIXED_PASSWORD_LENGTH = 6
MIN_TOKEN_LENGTH = 16
# Superchat's API tokens are stored only as hashes, so they are matched by pattern.
API_TOKEN_PATTERN = r"sc_[A-Za-z0-9_-]{43}"
_API_TOKEN_PREFIX_PATTERN = re.compile(r"s(c(_[A-Za-z0-9_-]{0,42})?)?\Z")
_URL_TOKEN_PATTERN = re.compile(
    r"https?://[^?]+/([\w-]{20,})/?(\?.*)?"
)  # A token in the path, as in a webhook URL.
_COOKIE_PATTERN = re.compile(r"(?:^|; )([\w-]+)=([^;]+)")  # A login stores all its cookies in one string.
_SCHEMELESS_PROXY_PATTERN = re.compile(r"[^\s:/]+:(?!//)\S+@[\w.-]+:\d+/?")

# The base URL and command arguments of each agent that this process has configured, for masking the log.
used_agent_settings: set[str] = set()


class Masker:
    def __init__(self, secrets: Iterable[str], settings_values: Iterable[str] = ()) -> None:
        """Masks `secrets` of `MIN_SECRET_LENGTH` or longer, and the URL credentials in `settings_values`."""
        replacements = {secret: MASK for secret in secrets if len(secret) >= MIN_SECRET_LENGTH}
        for value in settings_values:
            replacements = _build_url_replacements(value) | replacements
        self._replacements = {
            variant: replacement
            for secret, replacement in replacements.items()
            for variant in (secret, json.dumps(secret)[1:-1])
        }
        self._secrets = sorted(self._replacements, key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(re.escape, self._secrets), API_TOKEN_PATTERN]))

    def mask(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._replacements.get(match[0], MASK), text)

    def mask_bytes(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret.encode(errors="replace"), self._replacements[secret].encode())
        return re.sub(API_TOKEN_PATTERN.encode(), MASK.encode(), data)

    def split(self, text: str) -> tuple[str, str]:
        """Split `text` into a masked prefix, and a suffix to buffer because it could start a secret."""
        token_prefix = _API_TOKEN_PREFIX_PATTERN.search(text, max(0, len(text) - 45))
        split_index = token_prefix.start() if token_prefix else len(text)
        for secret in self._secrets:
            start = text.find(secret[0], max(0, len(text) - len(secret) + 1))
            while 0 <= start < split_index and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            if 0 <= start < split_index:
                split_index = start
        for match in self._pattern.finditer(text):
            if match.start() < split_index < match.end():
                split_index = match.start()
        return self.mask(text[:split_index]), text[split_index:]


def get_masker() -> Masker:
    values = (value for base_url, command in _list_agent_settings() for value in (base_url, *command))
    return _build_masker(tuple(_list_ciphertexts()), frozenset(values))


def get_in_memory_masker() -> Masker:
    """Runs no query: only secrets that this process has decrypted can appear in its errors."""
    return _build_masker(tuple(recent_ciphertexts), frozenset(used_agent_settings))


@compiled_query
def _list_agent_settings() -> QuerySet[Agent, tuple[str, list[str]]]:
    return Agent.objects.order_by().values_list("base_url", "command")


@compiled_query
def _list_ciphertexts() -> QuerySet[Secret, str]:
    return Secret.objects.values_list("ciphertext", flat=True)


@lru_cache(maxsize=2)
def _build_masker(ciphertexts: tuple[str, ...], agent_settings: frozenset[str]) -> Masker:
    redis, database = urlsplit(settings.REDIS_URL), settings.DATABASES["default"]
    secrets = [settings.SECRET_KEY, unquote(redis.password or "")]
    options = (database["OPTIONS"], dict(parse_qsl(redis.query)), settings.STORAGES["default"].get("OPTIONS"))
    sources: list[object] = [os.environ, database, *options]
    for ciphertext in ciphertexts:
        with suppress(UnreadableSecretError):
            sources.append(decrypt_value(ciphertext))
    for source in sources:
        secrets += _find_secrets(source)
    words = [word for setting in agent_settings for word in setting.split()]
    return Masker(secrets, _find_urls([*sources, settings.REDIS_URL, words]))


def _find_urls(value: object, name: str = "") -> Iterator[str]:
    """Yield each string in `value` that holds a URL. A proxy's address may lack its scheme."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _find_urls(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from _find_urls(item, name)
    elif isinstance(value, str):
        if "://" in value:
            yield value
        elif name.lower().endswith("proxy") or _SCHEMELESS_PROXY_PATTERN.fullmatch(value):
            yield f"http://{value}"


def _build_url_replacements(text: str) -> dict[str, str]:
    """A credential that could be an ordinary word is masked only beside its URL delimiters."""
    replacements: dict[str, str] = {}
    secrets: set[str] = set()
    for credential in find_credentials(text):
        user, password = credential.user, credential.password
        secrets |= credential.encode_basic()
        if password:
            replacements |= {f":{encoded}@": f":{MASK}@" for encoded in list_encodings(password)}
        else:
            replacements |= {f"//{encoded}@": f"//{MASK}@" for encoded in list_encodings(user)}
        is_long = len(password) >= MIN_SECRET_LENGTH and password not in (user, "password")
        if is_long or _has_letters_and_digits(password, MIN_MIXED_PASSWORD_LENGTH):
            secrets |= list_encodings(password)
        if _has_letters_and_digits(user, MIN_TOKEN_LENGTH if password else MIN_SECRET_LENGTH) or (
            not password and len(user) >= MIN_TOKEN_LENGTH
        ):
            secrets |= list_encodings(user)
    for name, value in find_query_parameters(text):
        if is_secret_name(name) and len(value) >= MIN_SECRET_LENGTH:
            secrets |= list_encodings(value)
    return replacements | {secret: MASK for secret in secrets if len(secret) >= MIN_MIXED_PASSWORD_LENGTH}


def _has_letters_and_digits(component: str, min_length: int) -> bool:
    """Return whether a URL's `component` has `min_length` characters, among them a letter and a digit."""
    value = unquote(component)
    return len(value) >= min_length and any(map(str.isalpha, value)) and any(map(str.isdigit, value))


def _find_secrets(value: object) -> Iterator[str]:
    """Yield the secret strings in `value`. A mapping also holds non-secrets, so its keys are filtered."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            if is_secret_name(name):
                yield from _find_strings(item)
    else:
        yield from _find_strings(value)


def _find_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        if token := _URL_TOKEN_PATTERN.fullmatch(value):
            yield token[1]
        yield from _find_secrets(dict(_COOKIE_PATTERN.findall(value)))
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _find_strings(item)
