"""Decide whether a job is ours to work, and take its lease."""

from dataclasses import dataclass

from msgspec.structs import replace

from runner.config.layers import merged
from runner.config.settings import Settings
from runner.errors import ShiftworkError
from runner.job.order import Order
from runner.job.policy import base_of, load_settings, needing_approval, policy_of
from runner.store.events import map_text
from runner.store.formats import now
from runner.store.jobs import WORK, StoredJob
from runner.store.lease import Lease
from runner.store.request import Request, read_request
from runner.store.result import RESUMABLE, Result
from runner.store.state import Spend, State

MAX_RESUMES = 5


@dataclass(frozen=True, slots=True)
class Claim:
    lease: Lease
    settings: Settings
    request: Request | ShiftworkError
    """Or why the job cannot be worked, which then becomes its result."""


def is_workable(result: Result, order: Order) -> bool:
    if result.status == "running":
        return order.take_over
    return result.status in ("queued", "interrupted") or (
        order.on_request and result.status in RESUMABLE
    )


def _next_state(job: StoredJob, result: Result, order: Order) -> State:
    state = job.state
    if state is None:
        assert job.tip
        base = result.base or base_of(job.remote, job.id, job.tip)
        job.remote.require(base)
        state = State(
            title=order.env.from_people.redact(result.title),
            base=base,
            policy=policy_of(job.remote, job.id, base),
            request=job.tip,
            start=job.tip,
            started=result.started or now(),
            spend=Spend(result.steps, result.cost_usd or 0, usage=result.usage),
        )
    elif result.status in ("running", "interrupted"):
        state = replace(state, resumes=state.resumes + 1)
    if result.status in RESUMABLE:
        state = replace(state, start=job.tip or state.start, spent_before=state.spend)
    if order.on_request:
        overrides = map_text(order.overrides, order.env.from_people.redact)
        state = replace(state, resumes=0, overrides=merged(state.overrides, overrides))
    return replace(state, result=None)


def take(job: StoredJob, result: Result, order: Order) -> Claim:
    """Raises LeaseLostError if another worker gets there first."""
    state = _next_state(job, result, order)
    job.remote.require(state.start, state.base, state.policy, state.request)
    settings = Settings()
    request: Request | ShiftworkError
    try:
        request = read_request(job.files(state.request), job.id)
        layers = (
            map_text(each, order.env.for_model.restore)
            for each in (request.settings, state.overrides)
        )
        settings = load_settings(job.files(state.policy), order.env, *layers)
    except ShiftworkError as error:
        request = error
    if order.approve:
        order.approve(needing_approval(settings, job.files(state.policy)))
    if state.resumes > MAX_RESUMES:
        request = ShiftworkError(
            f"The job was interrupted again after {MAX_RESUMES} automatic resumes",
            remedy="Find what kills its workers, such as a lack of memory",
        )
    state = replace(state, model=settings.model.name)
    lease = Lease(job, state, settings.lease_seconds)
    lease.renew(state, {WORK: None} if result.status in RESUMABLE else {})
    return Claim(lease, settings, request)
