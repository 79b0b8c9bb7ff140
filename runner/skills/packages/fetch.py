"""Open a package, wherever it is."""

import contextlib
from collections.abc import Iterator

from runner import __version__
from runner.config.paths import default_agent, scratch_folder
from runner.errors import ShiftworkError
from runner.skills.packages.npm import fetch_npm
from runner.skills.packages.package import Network, Package
from runner.skills.packages.repository import fetch_repository
from runner.skills.packages.sources import Bundled, Local, Npm, Origin


@contextlib.contextmanager
def open_package(origin: Origin, network: Network) -> Iterator[Package]:
    if isinstance(origin, Bundled):
        root = (default_agent() / "skills").resolve()
        yield Package(root, "official", "bundled with Shiftwork", __version__)
    elif isinstance(origin, Local):
        if not origin.path.exists():
            raise ShiftworkError(f"{origin.path} does not exist", remedy="Check the path")
        yield Package(origin.path.resolve(), origin.path.name, str(origin.path))
    elif isinstance(origin, Npm):
        with scratch_folder() as folder:
            yield fetch_npm(origin, folder, network)
    else:
        with scratch_folder() as folder, fetch_repository(origin, folder, network) as package:
            yield package
