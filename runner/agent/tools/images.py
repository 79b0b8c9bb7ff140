"""Make an image fit for the model."""

import base64
import json
import subprocess
import sys

from runner.agent.tools.base import Context, Output
from runner.agent.tools.files import Fetched
from runner.config.paths import PACKAGE
from runner.sandbox.launchers import eagerly
from runner.store.events import Image
from runner.text import count

MAX_SOURCE_BYTES = 64 << 20
_DECODE_TIMEOUT_S = 60


def image_type(data: bytes) -> str | None:
    signatures: dict[str, bytes | tuple[bytes, ...]] = {
        "PNG": b"\x89PNG\r\n\x1a\n",
        "JPEG": b"\xff\xd8\xff",
        "GIF": (b"GIF87a", b"GIF89a"),
    }
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "WebP"
    return next((name for name, start in signatures.items() if data.startswith(start)), None)


def shown_image(context: Context, path: str, file: Fetched) -> Output:
    about = f"{path} is a {image_type(file.data)} image of {count(file.size, 'byte')}"
    if not context.vision:
        return Output(f"[{about}. This model cannot see images.]")
    if file.size > MAX_SOURCE_BYTES:
        return Output(f"[{about}, which is too large to show. Shrink it with bash.]")
    try:
        decoded = subprocess.run(
            [sys.executable, "-I", "-c", eagerly("runner.agent.tools.shrink"), str(PACKAGE.parent)],
            input=file.data,
            capture_output=True,
            cwd="/",
            env={},
            timeout=_DECODE_TIMEOUT_S,
            check=True,
            start_new_session=True,
        )
    except subprocess.SubprocessError:
        return Output(f"[{about}, but it is corrupt or too large to decode.]")
    header, _, data = decoded.stdout.partition(b"\n")
    media_type, (width, height), shown = json.loads(header)
    text = f"{path}: {width}x{height}"
    if shown != [width, height]:
        text += f", shown at {shown[0]}x{shown[1]}; multiply coordinates by {width / shown[0]:.2f}"
    return Output(f"[{text}]", image=Image(media_type, base64.b64encode(data).decode()))
