"""A program that rotates and shrinks the image on its stdin.

Image decoders are C, and the model chooses their input. So this runs in a process of its own,
which has no secrets and, where the machine can confine it, no files and no network.
"""

import io
import json
import os
import sys

from PIL import Image, ImageOps

from runner.config.environment import Environment
from runner.sandbox.base import NoIsolationError
from runner.sandbox.inside.confine import confine
from runner.sandbox.local import find_isolation

MAX_SIDE = 2_000
MAX_BYTES = int(4.5 * 2**20) * 3 // 4  # 4.5 MiB once it is base64


def shrink(data: bytes) -> tuple[str, tuple[int, int], tuple[int, int], bytes]:
    """The media type, the upright size, the size shown, and the bytes to send."""
    source = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"])
    image = ImageOps.exif_transpose(source)
    size = image.size
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    kind = "JPEG" if source.format in ("JPEG", "MPO") else "PNG"
    while True:
        encoded = io.BytesIO()
        (image.convert("RGB") if kind == "JPEG" else image).save(encoded, kind, quality=85)
        if encoded.tell() <= MAX_BYTES:
            return f"image/{kind.lower()}", size, image.size, encoded.getvalue()
        if kind == "JPEG":
            image.thumbnail((image.width * 3 // 4, image.height * 3 // 4))
        kind = "JPEG"


def main() -> None:
    Image.init()  # loads every decoder while its files are still within reach
    try:
        isolation = find_isolation(Environment(), [])
    except NoIsolationError:
        pass
    else:
        uid = isolation.uids.start if isolation.uids else None
        confine(uid=uid, abi=isolation.abi, rules={}, network=False, supervisor_pid=os.getppid())
    *header, data = shrink(sys.stdin.buffer.read())
    sys.stdout.buffer.write(json.dumps(header).encode() + b"\n" + data)
