"""Make the client for a chosen model. Only its own SDK is imported."""

import sys

from runner.config.environment import Environment
from runner.config.settings import ModelChoice
from runner.models.base import Model
from runner.models.endpoints import endpoint_of


def import_sdks_lazily() -> None:
    """On Python 3.15, load only the parts of the SDKs that get used: a third of the start-up."""
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(
            lambda importer, *_: (importer or "").partition(".")[0] in ("anthropic", "openai")
        )
        sys.set_lazy_imports("all")


def require_credentials(choice: ModelChoice, env: Environment) -> None:
    """Fail before a job is made, and without importing an SDK."""
    endpoint_of(choice, env)


def connect(choice: ModelChoice, env: Environment) -> Model:
    endpoint = endpoint_of(choice, env)
    import_sdks_lazily()
    match choice.provider:
        case "anthropic":
            from runner.models.claude import connect_anthropic

            return connect_anthropic(choice, endpoint)
        case "bedrock":
            from runner.models.clouds import connect_bedrock

            return connect_bedrock(choice, endpoint, env)
        case "vertex":
            from runner.models.clouds import connect_vertex

            return connect_vertex(choice, endpoint)
        case "openai":
            from runner.models.responses import Responses

            return Responses(choice, endpoint)
        case _:
            from runner.models.chat import Chat

            return Chat(choice, endpoint)
