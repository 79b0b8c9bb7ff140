"""Change one variable of a `.env` file, and leave the rest of it as it is."""

import io
import os
import tempfile
from pathlib import Path

from dotenv.parser import parse_stream

from runner.text import decode

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def set_variable(path: Path, name: str, value: str, *, replacing: tuple[str, ...] = ()) -> None:
    """Lines that set one of `replacing` go too. Only its owner can read the file afterwards."""
    path = path.resolve()
    text = decode(path.read_bytes(), str(path)) if path.exists() else ""
    kept = "".join(
        binding.original.string
        for binding in parse_stream(io.StringIO(text))
        if binding.key not in (name, *replacing)
    )
    kept += "\n" if kept and not kept.endswith("\n") else ""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".env.", delete=False) as new:
        try:
            new.write(f'{kept}{name}="{value.translate(_ESCAPES)}"\n'.encode())
            new.flush()
            if os.geteuid() == 0:
                owner = (path if path.exists() else path.parent).stat()
                os.fchown(new.fileno(), owner.st_uid, owner.st_gid)
            os.replace(new.name, path)
        finally:
            Path(new.name).unlink(missing_ok=True)
