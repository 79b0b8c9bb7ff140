"""Check the work when the model says that it has finished."""

from collections.abc import Sequence

from runner.agent.budget import Budget
from runner.agent.journal import Journal
from runner.agent.tools.base import Context
from runner.agent.tools.bash import run_shell
from runner.config.settings import Settings
from runner.job.work import Offer, Work
from runner.store.events import Verified
from runner.store.result import Verification, Withheld
from runner.text import listing

_MODEL_CAN_FIX = ("secret", "size", "protected", "submodule", "unreadable")
_THEN = "Then reply with your whole summary again."


def describe(withheld: Sequence[Withheld]) -> str:
    return listing([f"{each.path} ({each.reason})" for each in withheld])


class Review:
    def __init__(self, work: Work, settings: Settings, journal: Journal, budget: Budget) -> None:
        self._work = work
        self._command = settings.verify
        self._journal = journal
        self._budget = budget
        self._repairs_left = settings.limits.repair_rounds
        self._chance_given = False
        self._last: tuple[str, Verification] | None = None

    def verification(self, offer: Offer) -> Verification | None:
        """A pass holds only for the tree that it ran on."""
        if not self._command:
            return None
        if self._last and (self._last[0] == offer.tree or not self._last[1].passed):
            return self._last[1]
        return Verification(self._command)

    def objection(self, context: Context, tip: str) -> str | None:
        """What the model must put right. None when the work is good, or its chances are used up."""
        context.sandbox.stop_all()
        self._work.refresh()
        self._work.catch_up(tip)
        offer = self._work.offer(tip)
        fixable = [each for each in offer.withheld if each.rule in _MODEL_CAN_FIX]
        if fixable and not self._chance_given:
            self._chance_given = True
            return (
                f"These changes cannot be published: {describe(fixable)}. "
                f"Take out the cause, or undo them. {_THEN}"
            )
        if not self._command:
            return None
        verification, swept = self._verify(self._command, context, offer)
        if verification.passed or not self._repairs_left:
            return None
        self._repairs_left -= 1
        missing = swept + [each.path for each in offer.withheld]
        return (
            f"The verify command `{self._command}` failed:\n{verification.output}\n"
            + (
                f"It ran on what will be published, so without: {listing(missing)}.\n"
                if missing
                else ""
            )
            + f"Fix the cause. {_THEN}"
        )

    def _verify(
        self, command: str, context: Context, offer: Offer
    ) -> tuple[Verification, list[str]]:
        """Run on the tree to be published, and afterwards give the model its own tree back."""
        self._journal.note(f"Verifying: {command}")
        with self._work.showing(offer.tree) as worktree:
            swept = worktree.sweep()
            result = run_shell(context, command, self._budget.seconds_left + 1)
            context.sandbox.stop_all()
        context.halt.check()
        verification = Verification(command, result.exit.ok, result.exit.code, result.text)
        self._last = offer.tree, verification
        self._journal.emit(Verified(verification))
        return verification, swept
