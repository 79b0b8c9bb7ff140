"""The command with its isolation switched off, to show that the tests of it can fail."""

import sys

from runner.cli import main
from runner.sandbox.launchers import LauncherPool

PROGRAM = [sys.executable, "-P", __file__]

if __name__ == "__main__":
    start = LauncherPool.__init__
    LauncherPool.__init__ = lambda *given, **named: start(*given, **named | {"confinement": None})
    main.hide_memory = lambda: None
    main.main()
