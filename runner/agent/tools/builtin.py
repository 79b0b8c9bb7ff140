"""The tools that every job has."""

from typing import Any

from runner.agent.tools.base import Tool
from runner.agent.tools.bash import BASH
from runner.agent.tools.edit import EDIT
from runner.agent.tools.read import READ
from runner.agent.tools.stop import STOP
from runner.agent.tools.write import WRITE

TOOLS: tuple[Tool[Any], ...] = (BASH, READ, WRITE, EDIT, STOP)
