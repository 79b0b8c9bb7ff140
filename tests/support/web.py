"""Stand-ins for what the bundled skills call: a web site, Brave Search, Groq and YouTube."""

import email
import email.policy
import json
import re
from html import escape
from urllib.parse import parse_qsl, urlsplit

from tests.support.loopback import Loopback

BRAVE_KEY = "BSA-made-up-brave-key-0000"
GROQ_KEY = "gsk_made-up-groq-key-0000"
HTML = {"Content-Type": "text/html; charset=utf-8"}


def _route(exchange):
    url = urlsplit(exchange.path)
    return url.path, dict(parse_qsl(url.query))


class Site(Loopback):
    """A page is HTML, or (status, bytes, headers). As a proxy, it refuses everything."""

    def __init__(self, pages):
        self.pages = pages
        self.proxied = []

    def handle(self, exchange):
        if not exchange.path.startswith("/"):
            self.proxied.append(exchange.path)
        page = self.pages.get(exchange.path, (404, b"<h1>Not found</h1>", HTML))
        exchange.answer(*((200, page.encode(), HTML) if isinstance(page, str) else page))


class Brave(Loopback):
    def __init__(self, results):
        self.results = results
        self.queries = []
        self.rate_limited = 0
        """How many requests to refuse first."""

    def handle(self, exchange):
        def refuse(status, code, detail, **meta):
            error = {"status": status, "code": code, "detail": detail, "meta": meta}
            exchange.answer(status, {"type": "ErrorResponse", "error": error})

        path, query = _route(exchange)
        if (exchange.command, path) != ("GET", "/res/v1/web/search"):
            return exchange.answer(404, b"Not found")
        if exchange.headers["X-Subscription-Token"] != BRAVE_KEY:
            detail = "The provided subscription token is invalid."
            return refuse(422, "SUBSCRIPTION_TOKEN_INVALID", detail)
        if self.rate_limited:
            self.rate_limited -= 1
            return refuse(429, "RATE_LIMITED", "Request rate limit exceeded for plan.")
        count = int(query.get("count", 20))
        rules = {
            "q": (0 < len(query.get("q", "")) <= 400, "should have at most 400 characters"),
            "count": (1 <= count <= 20, "should be less than or equal to 20"),
            "country": (query.get("country", "US") in ("US", "DE", "ALL"), "should be a country"),
        }
        errors = [{"loc": ["query", n], "msg": msg} for n, (ok, msg) in rules.items() if not ok]
        if errors:
            detail = "Unable to validate request parameter(s)"
            return refuse(422, "VALIDATION", detail, errors=errors)
        self.queries.append(query)
        found = {"web": {"results": self.results[:count]}} if "tea" in query["q"] else {}
        return exchange.answer(200, {"type": "search", **found})


class Groq(Loopback):
    TYPES = "flac mp3 mp4 mpeg mpga m4a ogg opus wav webm"
    MAX_BYTES = 25 << 20

    def __init__(self):
        self.uploads = []
        self.rate_limited = 0
        self.on_request = lambda: None

    def handle(self, exchange):
        def refuse(status, message, headers=()):
            error = {"message": message, "type": "invalid_request_error"}
            exchange.answer(status, {"error": error}, headers)

        body = exchange.body()
        self.on_request()
        if (exchange.command, exchange.path) != ("POST", "/openai/v1/audio/transcriptions"):
            return refuse(404, "Unknown request URL")
        if exchange.headers["Authorization"] != f"Bearer {GROQ_KEY}":
            return refuse(401, "Invalid API Key")
        if len(body) > self.MAX_BYTES:
            return refuse(413, "Request Entity Too Large")
        if self.rate_limited:
            self.rate_limited -= 1
            return refuse(429, "Rate limit reached", {"Retry-After": 1})
        head = f"Content-Type: {exchange.headers['Content-Type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts()
        form = {part.get_param("name", header="content-disposition"): part for part in parts}
        fields = {name: part.get_payload(decode=True) for name, part in form.items()}
        if fields["model"] not in (b"whisper-large-v3", b"whisper-large-v3-turbo"):
            return refuse(404, "The model does not exist or you do not have access to it.")
        if form["file"].get_filename().rpartition(".")[2] not in self.TYPES.split():
            return refuse(400, f"file must be one of the following types: [{self.TYPES}]")
        if not fields["file"].startswith((b"OggS", b"RIFF", b"ID3", b"fLaC")):
            return refuse(400, "could not process file - is it a valid media file?")
        self.uploads.append(fields)
        text = " Put the kettle on."
        plain = fields.get("response_format") == b"text"
        return exchange.answer(200, text.encode() if plain else {"text": text})


class YouTube(Loopback):
    """A video is a playability status, or {(language, kind): [(seconds, HTML)]}."""

    def __init__(self, videos):
        self.videos = videos

    def handle(self, exchange):
        path, query = _route(exchange)
        if (exchange.command, path) == ("POST", "/youtubei/v1/player"):
            return exchange.answer(*self._player(json.loads(exchange.body())))
        if path != "/api/timedtext":
            return exchange.answer(404, b"Not found")
        if query.get("exp") == "xpe":  # a web player's link, without its proof of origin
            return exchange.answer(200, b"")
        lines = self.videos[query["v"]][query["lang"], query.get("kind", "")]
        if query.get("fmt") == "srv3":
            inner = "".join(f'<p t="{round(at * 1000)}" d="2000">{text}</p>' for at, text in lines)
            xml = f'<timedtext format="3"><body>{inner}</body></timedtext>'
        else:
            inner = "".join(f'<text start="{at}" dur="2">{escape(it)}</text>' for at, it in lines)
            xml = f"<transcript>{inner}</transcript>"
        return exchange.answer(200, f'<?xml version="1.0" encoding="utf-8" ?>{xml}'.encode())

    def _player(self, request):
        client = request.get("context", {}).get("client", {})
        if not re.fullmatch(r"[\d.]+", client.get("clientVersion", "")):
            return 400, {"error": {"code": 400, "status": "FAILED_PRECONDITION"}}
        unknown = {"status": "ERROR", "reason": "This video is unavailable"}
        video = self.videos.get(request["videoId"], unknown)
        if "status" in video:
            return 200, {"playabilityStatus": video}
        link = f"{self.url}/api/timedtext?v={request['videoId']}"
        link += "&fmt=srv3" if client["clientName"] == "ANDROID" else "&exp=xpe"
        tracks = [
            {"baseUrl": f"{link}&lang={code}&kind={kind}", "languageCode": code}
            | ({"kind": kind} if kind else {})
            for code, kind in video
        ]
        captions = {"captions": {"playerCaptionsTracklistRenderer": {"captionTracks": tracks}}}
        return 200, {"playabilityStatus": {"status": "OK"}, **(captions if tracks else {})}
