"""Look for skills in every source at once."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from runner.errors import ShiftworkError
from runner.skills.frontmatter import Reading
from runner.skills.packages.fetch import open_package
from runner.skills.packages.manifest import Manifest
from runner.skills.packages.npm import search_npm
from runner.skills.packages.package import Network
from runner.skills.packages.sources import parse_source

_GRACE_S = 2
"""For a source that has run out of time to stop its git process and clean up."""


@dataclass(frozen=True, slots=True)
class Hit:
    name: str
    description: str
    category: str | None
    install: str | None
    """What to give `skills install`. None for a skill that is here already."""


@dataclass(frozen=True, slots=True)
class Results:
    origin: str
    hits: Sequence[Hit] = ()
    notice: str | None = None


def search(
    query: str, named: Mapping[str, str], here: Sequence[Reading], network: Network
) -> Iterator[Results]:
    """Each source's results as soon as it has them, so that a slow one holds back no other."""
    asks: dict[str, Callable[[], list[Hit]]] = {
        **{name: partial(_in_source, f"{name}:", named, network) for name in named},
        "official": partial(_in_source, "official/", named, network),
        "npm": partial(_in_registry, query, network),
    }
    answers: queue.SimpleQueue[Results] = queue.SimpleQueue()

    def ask(origin: str) -> None:
        try:
            answers.put(Results(origin, _matching(query, asks[origin]())))
        except (ShiftworkError, OSError) as error:
            answers.put(Results(origin, notice=str(error)))

    left_s = network.seconds_left + _GRACE_S
    for origin in asks:
        threading.Thread(target=ask, args=(origin,), daemon=True).start()
    yield Results("installed", _matching(query, [_hit(each, None) for each in here]))
    waiting = set(asks)
    deadline = time.monotonic() + left_s
    while waiting:
        try:
            results = answers.get(timeout=max(0, deadline - time.monotonic()))
        except queue.Empty:
            results = Results(min(waiting), notice=str(network.too_slow()))
        if results.origin in waiting:
            waiting.remove(results.origin)
            yield results


def _in_source(prefix: str, named: Mapping[str, str], network: Network) -> list[Hit]:
    source = parse_source(prefix, named)
    with open_package(source.origin, network) as package:
        offers = Manifest(package, lambda _: None).offers(source.folders)
    hits = []
    for offer in offers:
        path = offer.path.removeprefix("".join(source.folders)).lstrip("/").removeprefix("skills/")
        # Hermes and EdgeCrab file their skills in a folder for each category.
        hits.append(_hit(offer.reading, prefix + path, path.rpartition("/")[0]))
    return hits


def _in_registry(query: str, network: Network) -> list[Hit]:
    return [
        Hit(each.name, each.description or "", None, f"npm:{each.name}")
        for each in search_npm(query, network)
    ]


def _hit(reading: Reading, install: str | None, folder: str = "") -> Hit:
    category = reading.text("category") or folder or None
    return Hit(reading.name, reading.description, category, install)


def _matching(query: str, hits: Sequence[Hit]) -> list[Hit]:
    """Those with every word of the query, by category."""
    words = query.casefold().split()
    texts = ((each, f"{each.name} {each.description} {each.category or ''}") for each in hits)
    found = [each for each, text in texts if all(word in text.casefold() for word in words)]
    return sorted(found, key=lambda each: (each.category or "", each.name))
