"""The sandbox's environment, which is built from nothing rather than filtered."""

import os

from runner.sandbox.base import Layout

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")

_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_PROGRESS_BAR": "off",
    "TQDM_DISABLE": "1",
    "PYTHONUNBUFFERED": "1",
    "LANG": "C.UTF-8",
    "SHELL": "/bin/bash",
    "USER": "agent",
    "LOGNAME": "agent",
}
_INHERITED = (
    *("TZ", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "NPM_CONFIG_REGISTRY", "npm_config_registry"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)


def base_variables(layout: Layout, path: list[str]) -> dict[str, str]:
    # An address with an @ or a query may carry a password.
    inherited = {
        name: value
        for name in _INHERITED
        if (value := os.environ.get(name)) and "@" not in value and "?" not in value
    }
    return {
        **inherited,
        **_UNATTENDED,
        # Last, so that nothing the model installs stands in for a program of the verify command.
        "PATH": ":".join([*path, f"{layout.home}/.local/bin"]),
        "HOME": layout.home,
        "TMPDIR": layout.tmp,
        "NPM_CONFIG_PREFIX": f"{layout.home}/.local",
    }
