"""Get a reply from the model in spite of the provider's faults, and pay for every attempt."""

import random
from collections.abc import Callable
from functools import partial
from itertools import count

from runner.agent.budget import Budget
from runner.agent.journal import Journal
from runner.config.settings import ModelChoice, ModelSettings
from runner.halt import Halt
from runner.models.base import Model, ModelError, Reply, Request
from runner.models.prices import context_window
from runner.store.events import Replied
from runner.store.result import Usage

_FIRST_WAIT_S = 0.5
_LONGEST_BACKOFF_S = 60
_LONGEST_WAIT_S = 600
"""A provider that asks for more is having an outage."""


class Asker:
    def __init__(
        self,
        settings: ModelSettings,
        connect: Callable[[ModelChoice], Model],
        journal: Journal,
        budget: Budget,
        halt: Halt,
    ) -> None:
        self._connect = connect
        self._fallback = settings.fallback
        self._journal = journal
        self._budget = budget
        self._halt = halt
        self._use(settings)

    def _use(self, choice: ModelChoice) -> None:
        self.choice = choice
        self.window = context_window(choice)
        self._model = self._connect(choice)

    def ask(self, request: Request) -> Reply:
        """The fallback model takes over, for good, when the retries are used up."""
        try:
            return self.try_asking(request, self.choice.retries)
        except ModelError as error:
            if error.fault != "transient" or not self._fallback:
                raise
            self._journal.warn(f"{error.problem}. Switching to {self._fallback.name}.")
        fallback, self._fallback = self._fallback, None
        self._use(fallback)
        return self.ask(request)

    def try_asking(self, request: Request, retries: int) -> Reply:
        for attempt in count():
            self._budget.check()
            try:
                return self._halt.call(partial(self._model.reply, request))
            except ModelError as error:
                if error.usage != Usage():
                    self.record(Reply((), "unusable", error.usage), step=False, stop="broken")
                backoff_s = min(_FIRST_WAIT_S * 2 ** min(attempt, 10), _LONGEST_BACKOFF_S)
                wait_s = max(error.retry_after_s or 0, backoff_s * random.uniform(0.75, 1))
                if error.fault != "transient" or attempt >= retries or wait_s > _LONGEST_WAIT_S:
                    raise
                self._journal.warn(f"{error.problem}. Trying again in {wait_s:.1f} s.")
                self._halt.sleep(wait_s)
        raise AssertionError

    def record(self, reply: Reply, *, step: bool, stop: str | None = None) -> None:
        """Pay for a reply, and add its parts to the conversation."""
        cost = self._budget.charge(self.choice, reply.usage, step=step)
        spend = self._budget.spend
        self._journal.emit(
            Replied(
                parts=reply.parts,
                stop=stop or reply.stop,
                model=self.choice.name,
                usage=reply.usage,
                cost_usd=cost,
                step=spend.steps,
                total_usd=spend.known_cost_usd,
            )
        )
