"""Download the locked pip wheel into a folder, for a Python that came without pip or ensurepip."""

import hashlib
import sys
import tomllib
import urllib.request
from pathlib import Path

lock = tomllib.loads(Path("uv.lock").read_text(encoding="utf-8"))
wheel = next(each for each in lock["package"] if each["name"] == "pip")["wheels"][0]
try:
    with urllib.request.urlopen(wheel["url"], timeout=60) as answer:
        data = answer.read()
except OSError as error:
    sys.exit(f"Cannot download pip: {error}. Check the network, or install python3-venv.")
if f"sha256:{hashlib.sha256(data).hexdigest()}" != wheel["hash"]:
    sys.exit(f"{wheel['url']} does not match its hash in uv.lock. Try again.")
Path(sys.argv[1], "pip.whl").write_bytes(data)
