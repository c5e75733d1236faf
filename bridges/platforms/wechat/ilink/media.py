"""Files on WeChat's CDN, which holds them encrypted with AES-128-ECB."""

import base64
import hashlib
import secrets
from typing import Any
from urllib.parse import urlencode, urlsplit

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7
from django.conf import settings
from django.utils.translation import gettext as _

from bridges.http import HttpClient
from bridges.platforms.wechat.content import check_size, is_image
from bridges.platforms.wechat.ilink.api import ILinkApi
from bridges.platforms.wechat.payload import Payload
from bridges.platforms.wechat.replies import (
    INVALID_MESSAGE_STATUSES,
    UNAVAILABLE_FILE_STATUSES,
    build_malformed_response_error,
    check_http_status,
)
from bridges.transport import File, PermanentError

BLOCK_BYTES = 16
TRANSFER_TIMEOUT_SECONDS = 120


def get_cdn_url() -> str:
    """Return Tencent's CDN URL, or a path under `ILINK_URL` if that setting points to another host."""
    if urlsplit(settings.ILINK_URL).hostname == "ilinkai.weixin.qq.com":
        return "https://novac2c.cdn.weixin.qq.com/c2c"
    return f"{settings.ILINK_URL}/c2c"


async def download_file(http: HttpClient, item: Payload, max_bytes: int) -> bytes:
    media = item.get_object("media")
    query = urlencode({"encrypted_query_param": media.get_text("encrypt_query_param")})
    url = media.get_text("full_url") or f"{get_cdn_url()}/download?{query}"
    response = await http.request(
        "GET", url, timeout=TRANSFER_TIMEOUT_SECONDS, max_bytes=max_bytes + BLOCK_BYTES
    )
    data = check_http_status(response, UNAVAILABLE_FILE_STATUSES).content
    try:
        if key := _get_aes_key(item):
            data = _decrypt_bytes(data, key)
    except ValueError:
        raise PermanentError(_("It could not be decrypted. Send it again.")) from None
    return check_size(data, max_bytes)


async def upload_file(http: HttpClient, api: ILinkApi, user_id: str, file: File) -> dict[str, Any]:
    """Return the message item that refers to the uploaded file."""
    key, file_key = secrets.token_bytes(BLOCK_BYTES), secrets.token_hex(16)
    ciphertext = _encrypt_bytes(file.data, key)
    request = {
        "filekey": file_key,
        "media_type": 1 if is_image(file) else 3,
        "to_user_id": user_id,
        "rawsize": len(file.data),
        "rawfilemd5": hashlib.md5(file.data, usedforsecurity=False).hexdigest(),
        "filesize": len(ciphertext),
        "no_need_thumb": True,
        "aeskey": key.hex(),
    }
    upload_target = await api.call("getuploadurl", request, permanent_statuses=INVALID_MESSAGE_STATUSES)
    query = urlencode({"encrypted_query_param": upload_target.get_text("upload_param"), "filekey": file_key})
    response = await http.request(
        "POST",
        upload_target.get_text("upload_full_url") or f"{get_cdn_url()}/upload?{query}",
        data=ciphertext,
        headers={"Content-Type": "application/octet-stream"},
        timeout=TRANSFER_TIMEOUT_SECONDS,
    )
    encrypted_param = check_http_status(
        response, (*INVALID_MESSAGE_STATUSES, *UNAVAILABLE_FILE_STATUSES)
    ).headers.get("x-encrypted-param")
    if not encrypted_param:
        raise build_malformed_response_error()
    # Phones expect base64 of the key's hex text, not of the key.
    aes_key = base64.b64encode(key.hex().encode()).decode()
    media = {"encrypt_query_param": encrypted_param, "aes_key": aes_key, "encrypt_type": 1}
    if is_image(file):
        return {"type": 2, "image_item": {"media": media, "mid_size": len(ciphertext)}}
    return {"type": 4, "file_item": {"media": media, "file_name": file.name, "len": str(len(file.data))}}


def _get_aes_key(item: Payload) -> bytes:
    if item.get_text("aeskey"):
        return bytes.fromhex(item.get_text("aeskey"))
    key = base64.b64decode(item.get_object("media").get_text("aes_key"))
    return bytes.fromhex(key.decode()) if len(key) == 2 * BLOCK_BYTES else key


def _encrypt_bytes(data: bytes, key: bytes) -> bytes:
    padder = PKCS7(8 * BLOCK_BYTES).padder()
    encryptor = Cipher(algorithms.AES128(key), modes.ECB()).encryptor()
    return encryptor.update(padder.update(data) + padder.finalize()) + encryptor.finalize()


def _decrypt_bytes(data: bytes, key: bytes) -> bytes:
    unpadder = PKCS7(8 * BLOCK_BYTES).unpadder()
    decryptor = Cipher(algorithms.AES128(key), modes.ECB()).decryptor()
    return unpadder.update(decryptor.update(data) + decryptor.finalize()) + unpadder.finalize()
