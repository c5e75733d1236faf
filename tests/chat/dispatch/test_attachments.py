"""An attachment keeps its name, and its content type is detected from its bytes."""

import base64
import io
import struct
import zlib
from pathlib import Path

import pytest
from PIL import Image

from chat.dispatch.output_files import collect_output_files
from chat.runtime.masking import Masker
from chat.utils.storage import StoredFile, store_file
from tests.fakes.model import list_image_urls
from tests.support.agents import configure_agent
from tests.support.images import build_image
from tests.support.stream import request_reply, send_message


def build_decompression_bomb(side_pixels):
    """Return a small PNG whose header claims `side_pixels` in each dimension."""
    png = build_image()
    header = b"IHDR" + struct.pack(">II", side_pixels, side_pixels) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def decode_image(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


@pytest.mark.parametrize(
    "name",
    [
        ".eslintrc.json",
        ".env",
        "..hidden",
        "a:b.txt",
        "Shot 9.41\u202fAM.png",
        "会议\u3000记录.txt",
        "n" * 150 + ".md",
    ],
)
def test_a_name_is_kept(name):
    assert store_file(name, b"x").name == name


@pytest.mark.parametrize("name", [".", "..", "...", " .. ", "a/..", ".\u200b."])
def test_a_name_of_only_dots_is_replaced(name):
    assert store_file(name, b"x").name == "file"


def test_a_long_name_keeps_its_start_and_its_extension():
    assert store_file(".报告" + "😀" * 300 + ".txt", b"x").name == ".报告" + "😀" * 47 + ".txt"
    assert store_file("a." + "b" * 300, b"x").name == "a." + "b" * 198


def test_an_agents_dotfile_keeps_its_name(tmp_path):
    (tmp_path / ".env.example").write_text("PORT=1")
    assert [file.name for file in collect_output_files(tmp_path, Masker([])).files] == [".env.example"]


def test_a_download_has_the_files_name(admin_client):
    send_message("", files=[store_file(".env.example", b"PORT=1")])
    [file] = admin_client.get("/super-chat/api/chat").json()["messages"][0]["files"]
    assert admin_client.get(file["url"])["Content-Disposition"] == 'attachment; filename=".env.example"'


async def test_the_input_directory_has_each_file_under_its_name(turn_dispatcher, acp_entry, model):
    await configure_agent(acp_entry)
    long_name = "😀" * 76 + ".bin"  # An earlier release stored names of over 255 bytes.
    files = [store_file(".eslintrc.json", b"\0"), StoredFile(long_name, "", 1, store_file("a", b"\0").key)]
    await request_reply("look", files=files)
    paths = [Path(part.partition("]")[0]) for part in model.prompts[0].split("saved as ")[1:]]
    assert [(path.name, path.read_bytes()) for path in paths] == [
        (".eslintrc.json", b"\0"),
        ("😀" * 49 + ".bin", b"\0"),
    ]


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("chart.jpg", build_image("PNG"), "image/png"),
        ("photo", build_image("JPEG"), "image/jpeg"),
        (
            "phone.jpg",
            build_image("MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))]),
            "image/jpeg",
        ),
        ("sticker.gif", build_image("WEBP"), "image/webp"),
        ("error.png", b"<html>404</html>", "application/octet-stream"),
        ("empty.jpg", b"", "application/octet-stream"),
        ("bomb.png", build_decompression_bomb(60_000), "application/octet-stream"),
        ("notes.txt", b"BMW and GIF89a", "text/plain"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_images_type_comes_from_its_bytes(name, data, expected):
    assert store_file(name, data).content_type == expected


async def test_an_image_outside_a_providers_limits_is_converted(agent, turn_dispatcher, model):
    (orientation := Image.Exif())[0x0112] = 6
    files = {
        "unchanged.webp": build_image("WEBP"),
        "scan.tiff": build_image("TIFF", mode="CMYK"),
        "paint.bmp": build_image("BMP"),
        "long.png": build_image("PNG", (40, 16_000)),
        "rotated.jpg": build_image("JPEG", (16_000, 40), exif=orientation),
        "heavy.png": build_image("PNG", (1_200, 1_200)),
    }
    await request_reply("look", files=[store_file(name, data) for name, data in files.items()])
    urls = list_image_urls(model.requests[0])
    assert model.rejections == []
    assert urls[0].endswith(base64.b64encode(files["unchanged.webp"]).decode())
    assert [decode_image(url).size for url in urls[1:5]] == [(32, 24), (32, 24), (20, 8_000), (20, 8_000)]
    assert len(urls) == len(files)


async def test_the_prompt_notes_each_image_that_cannot_be_sent(agent, turn_dispatcher, model):
    files = {
        "truncated.png": build_image()[:-200],
        "bomb.png": build_decompression_bomb(9_000),
        "phone.heic": b"\0\0\0\x18ftypheic\0\0\0\0",
    }
    stored_files = [store_file(name, data) for name, data in files.items()]
    await request_reply(
        "look", files=[*stored_files, store_file("error.png", b"Not found"), store_file("empty.png", b"")]
    )
    assert (list_image_urls(model.requests[0]), model.rejections) == ([], [])
    assert model.prompts[0].count("Say so.") == len(files)
    assert "[file: error.png]\n```\nNot found\n```\n\n[file: empty.png. It is empty.]" in model.prompts[0]
