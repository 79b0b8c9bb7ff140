"""Make the client for a chosen model. Only its own SDK is imported."""

import sys
from urllib.parse import urlsplit

from runner.config.environment import Environment
from runner.config.settings import ModelChoice
from runner.errors import ShiftworkError
from runner.models.base import Model
from runner.models.faults import Service


def import_sdks_lazily() -> None:
    """On Python 3.15, load only the parts of the SDKs that get used: a third of the start-up."""
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(
            lambda importer, *_: (importer or "").partition(".")[0] in ("anthropic", "openai")
        )
        sys.set_lazy_imports("all")


def require_credentials(choice: ModelChoice, env: Environment) -> None:
    """Fail before a job is made, and without importing an SDK."""
    if not (env.get("ANTHROPIC_API_KEY") or env.get("ANTHROPIC_AUTH_TOKEN")):
        raise ShiftworkError(
            f"There is no key for {choice.name}",
            remedy="Set ANTHROPIC_API_KEY: as a variable, in .env, or in SECRETS",
        )


def connect(choice: ModelChoice, env: Environment) -> Model:
    require_credentials(choice, env)
    import_sdks_lazily()
    import anthropic

    from runner.models.claude import Claude, timeout_of

    key = env.get("ANTHROPIC_API_KEY")
    url = choice.base_url or env.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    client = anthropic.Anthropic(
        api_key=key,
        auth_token=None if key else env.get("ANTHROPIC_AUTH_TOKEN"),
        base_url=url,
        max_retries=0,
        timeout=timeout_of(choice),
        open_telemetry=False,
    )
    credential = "ANTHROPIC_API_KEY" if key else "ANTHROPIC_AUTH_TOKEN"
    host = urlsplit(url).netloc.rpartition("@")[2]
    return Claude(client, choice, Service(choice.name, host, credential, "ANTHROPIC_BASE_URL"))
