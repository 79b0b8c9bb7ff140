"""An npm registry on loopback: package documents, tarballs and search."""

import base64
import hashlib
import io
import json
import tarfile
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.lab import Link
from tests.support.loopback import Loopback


def tarball(files, top="package/"):
    """A value is text, bytes, a Link, or a TarInfo with no content."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            member = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo()
            member.name, data = top + name, b""
            if isinstance(content, Link):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
            elif member is not content:
                data = content if isinstance(content, bytes) else content.encode()
                member.size, member.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


class NpmRegistry(Loopback):
    def __init__(self):
        self.packages = {}
        self.tarballs = {}
        self.requests = []
        """Each one's path and Authorization header."""
        self.stalled = False

    def publish(self, name, files, version="1.0.0", *, data=None, tag="latest", **fields):
        """Returns the version's `dist`, for a test to tamper with."""
        manifest = {"name": name, "version": version, "keywords": ["pi-package"], **fields}
        path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        data = data or tarball({"package.json": json.dumps(manifest), **files})
        self.tarballs[path] = data
        dist = {
            "tarball": self.url + path,
            "shasum": hashlib.sha1(data).hexdigest(),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode(),
        }
        package = self.packages.setdefault(name, {"name": name, "dist-tags": {}, "versions": {}})
        package["dist-tags"][tag] = version
        package["versions"][version] = {**manifest, "dist": dist}
        return dist

    def handle(self, exchange):
        self.requests.append((exchange.path, exchange.headers.get("Authorization")))
        url = urlsplit(exchange.path)
        if self.stalled:
            self.closing.wait()
        elif url.path == "/-/v1/search":
            self._search(exchange, parse_qs(url.query).get("text", [""])[0])
        elif url.path in self.tarballs:
            exchange.answer(200, self.tarballs[url.path])
        elif package := self.packages.get(unquote(url.path[1:])):
            exchange.answer(200, package)
        else:
            exchange.answer(404, {"error": "Not found"})

    def _search(self, exchange, text):
        """`keywords:` filters. The other words only rank, so unrelated packages come back too."""
        if not 2 <= len(text) <= 64:
            error = "The 'text' parameter must be between 2 and 64 characters"
            exchange.answer(400, {"error": error, "code": "ERR_TEXT_LENGTH"})
            return
        wanted = {word[9:] for word in text.split() if word.startswith("keywords:")}
        latest = [each["versions"][each["dist-tags"]["latest"]] for each in self.packages.values()]
        objects = [{"package": each} for each in latest if wanted <= set(each["keywords"])]
        exchange.answer(200, {"objects": objects, "total": len(objects)})
