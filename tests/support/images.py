"""Image files for attachment tests."""

import io
import random

from PIL import Image


def build_image(image_format="PNG", size=(32, 24), mode="RGB", **save_options):
    """Return an encoded image of seeded random noise, which no format can compress."""
    noise = random.Random(0).randbytes(size[0] * size[1] * 3)
    output = io.BytesIO()
    Image.frombytes("RGB", size, noise).convert(mode).save(output, image_format, **save_options)
    return output.getvalue()
