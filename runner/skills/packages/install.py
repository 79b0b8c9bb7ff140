"""Work out what installing or removing would change. `Shelf.apply` then does it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.errors import ShiftworkError
from runner.skills.activation import slug
from runner.skills.frontmatter import read_skill
from runner.skills.packages.contents import File, digests, installed_files, offered_files
from runner.skills.packages.fetch import open_package
from runner.skills.packages.lock import Locked, content_hash
from runner.skills.packages.manifest import Manifest, Offer
from runner.skills.packages.package import Allowance, Network, Package, unsafe
from runner.skills.packages.review import Review, SkillReview, compare
from runner.skills.packages.shelf import Change, Shelf
from runner.skills.packages.sources import Origin, Source
from runner.skills.scan import Warn, scan_folder
from runner.text import listing, nearest


@dataclass(frozen=True, slots=True)
class Plan:
    review: Review
    changes: Sequence[Change]


@dataclass(frozen=True, slots=True)
class Incoming:
    """One skill as its package has it."""

    offer: Offer
    files: dict[str, File]
    locked: Locked


def plan_install(
    source: Source, only: Sequence[str], shelf: Shelf, network: Network, warn: Warn, *, force: bool
) -> Plan:
    locked = shelf.locked
    with open_package(source.origin, network) as package:
        manifest = Manifest(package, warn)
        offers = _chosen(_offers(source, package, manifest), only)
        incoming = read_offers(source.origin, package, offers)
    changes, skills, taken = [], [], []
    for each in incoming:
        name = _folder_name(each.offer)
        here, known = installed_files(shelf.place(name)), locked.get(name)
        if here and digests(here) != each.locked.files and not force:
            taken.append(name)
        for fault in each.offer.reading.faults:
            warn(f"{name}: {fault}")
        same = digests(here) == each.locked.files
        rescue = not same and is_users_own(here, known)
        changes.append(Change(name, each.locked, each.files, same, activate=True, rescue=rescue))
        scripts, files = compare(here, {**dict.fromkeys(here), **each.files})
        skills.append(replace(review_of_skill(name, each), scripts=scripts, files=files))
    if taken:
        raise ShiftworkError(
            f"{shelf.folder} already has a different {listing(taken)}",
            remedy="Overwrite it with --force, leave it out with --only, or, unless it is "
            "pinned or local, use `shiftwork skills update`",
        )
    return Plan(review_of(source.origin, package, manifest, skills), changes)


def plan_removal(name: str, shelf: Shelf) -> Change:
    locked = shelf.locked
    for each in name, slug(name) or name:
        place = shelf.place(each)
        # A folder with no SKILL.md of its own may hold many skills, or none.
        is_skill = any(skill.folder == str(place) for skill in scan_folder(place, lambda _: None))
        if each in locked or is_skill:
            return Change(each, None, rescue=is_users_own(installed_files(place), locked.get(each)))
    near = nearest(name, locked)
    raise ShiftworkError(
        f"There is no skill {name} in {shelf.folder}",
        remedy=f"Did you mean {near}?"
        if near
        else "--global removes one of your own. External and bundled skills are never removed: "
        "list them in skills.disabled",
    )


def is_users_own(here: dict[str, File], known: Locked | None) -> bool:
    """Whether a folder holds anything that installing again would not bring back."""
    return bool(here) and (not known or digests(here) != known.files)


def read_offers(origin: Origin, package: Package, offers: Sequence[Offer]) -> list[Incoming]:
    package.fill([each.path for each in offers])
    allowance, incoming = Allowance(), []
    for offer in offers:
        files = offered_files(package, offer.path, allowance)
        hashes = digests(files)
        locked = Locked(
            source=str(origin),
            path=offer.path,
            revision=package.revision,
            pinned=package.pinned,
            hash=content_hash(hashes),
            files=hashes,
        )
        incoming.append(Incoming(offer, files, locked))
    return incoming


def review_of_skill(name: str, incoming: Incoming) -> SkillReview:
    reading = incoming.offer.reading
    return SkillReview(name, reading.description, reading.text("license") or None, (), ())


def review_of(
    origin: Origin, package: Package, manifest: Manifest, skills: Sequence[SkillReview]
) -> Review:
    about = manifest.author, manifest.license, manifest.skipped
    return Review(str(origin), package.link, package.revision, *about, skills)


def _offers(source: Source, package: Package, manifest: Manifest) -> list[Offer]:
    if package.root.is_file():
        return [_lone_file(package)]
    if offers := manifest.offers(source.folders):
        return offers
    if source.folders and (others := [each.path for each in manifest.offers()]):
        near = nearest(source.folders[0], others)
        raise ShiftworkError(
            f"{source.origin} has no skill in {' or '.join(source.folders)}",
            remedy=f"Did you mean {near}?" if near else f"It has: {listing(others, 30)}",
        )
    parts = f", only {' and '.join(manifest.skipped)}" if manifest.skipped else ""
    raise ShiftworkError(
        f"{source.origin} has no skills{parts}", remedy="Check the source, or try another version"
    )


def _lone_file(package: Package) -> Offer:
    file = package.root
    if not package.name.lower().endswith(".md"):
        raise ShiftworkError(f"{file} is not a .md file", remedy="Name a Markdown file or a folder")
    Allowance().spend(file.stat().st_size)
    fallback = file.parent.name if package.name.lower() == "skill.md" else package.name[:-3]
    reading = read_skill(file.read_bytes(), fallback, str(file))
    if not reading.description:
        fault = reading.faults[0]
        raise ShiftworkError(f"{file} is no skill: {fault.problem}", remedy=fault.remedy)
    return Offer(reading.name, "", reading)


def _chosen(offers: Sequence[Offer], only: Sequence[str]) -> list[Offer]:
    names = [each.folder_name for each in offers]
    if unknown := [each for each in only if slug(each) not in names]:
        near = nearest(unknown[0], names)
        raise ShiftworkError(
            f"The package has no skill named {unknown[0]}",
            remedy=f"Did you mean {near}?" if near else f"It has: {listing(names, 100)}",
        )
    return [each for each in offers if not only or each.folder_name in map(slug, only)]


def _folder_name(offer: Offer) -> str:
    if os.pardir in offer.name.split("/") or offer.name.startswith("/"):
        raise unsafe(f"the skill name {offer.name!r} leads out of skills/")
    if offer.folder_name in ("", "active"):
        raise ShiftworkError(
            f"A skill cannot be named {offer.name!r}", remedy="Leave it out with --only"
        )
    return offer.folder_name
