"""Identifying image files, and converting them to what model providers accept."""

import io

from PIL import Image, ImageOps

# Pillow parses only these. Some of its other formats run an external program.
INPUT_TYPES = {
    "PNG": "image/png",
    "JPEG": "image/jpeg",
    "GIF": "image/gif",
    "WEBP": "image/webp",
    "BMP": "image/bmp",
    "TIFF": "image/tiff",
    "AVIF": "image/avif",
}
PROVIDER_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_PROVIDER_BYTES = 5 * 2**20 * 3 // 4  # Providers limit the base64 form to 5 MiB.
MAX_PROVIDER_SIDE_PIXELS = 8_000
MAX_DECODED_PIXELS = 64_000_000  # At 4 bytes each, this bounds the memory that one image takes.


def detect_image_type(data: bytes) -> str | None:
    """Return the media type in the header of `data`, or None if it is not one of `INPUT_TYPES`."""
    try:
        with _open_image(data) as image:
            return _get_content_type(image)
    except Exception:  # Pillow's parsers raise many exception types for malformed input.
        return None


def convert_for_provider(data: bytes) -> tuple[str, bytes] | None:
    """Return a media type and bytes within the provider limits, or None if `data` cannot be decoded."""
    try:
        with _open_image(data) as image:
            if image.width * image.height > MAX_DECODED_PIXELS:
                return None
            image.load()
            content_type = _get_content_type(image)
            is_within_limits = len(data) <= MAX_PROVIDER_BYTES and max(image.size) <= MAX_PROVIDER_SIDE_PIXELS
            return (
                (content_type, data)
                if is_within_limits and content_type in PROVIDER_TYPES
                else _encode_image(image)
            )
    except Exception:
        return None


def _open_image(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=tuple(INPUT_TYPES))


def _get_content_type(image: Image.Image) -> str:
    return INPUT_TYPES["JPEG" if image.format == "MPO" else str(image.format)]  # MPO is a multi-frame JPEG.


def _encode_image(image: Image.Image) -> tuple[str, bytes]:
    """Scale `image` down until it is within the provider limits."""
    image_format = "PNG" if image.has_transparency_data else "JPEG"
    ImageOps.exif_transpose(image, in_place=True)
    image = image.convert("RGBA" if image_format == "PNG" else "RGB")
    side_pixels = MAX_PROVIDER_SIDE_PIXELS
    while True:
        image.thumbnail((side_pixels, side_pixels))
        image.save(output := io.BytesIO(), image_format, quality=90)
        if output.tell() <= MAX_PROVIDER_BYTES:
            return INPUT_TYPES[image_format], output.getvalue()
        side_pixels = max(image.size) * 2 // 3
