"""Work a job in the foreground."""

import signal
from dataclasses import replace

from runner.cli.context import Here
from runner.cli.progress import progress
from runner.halt import Halt
from runner.job.order import Order
from runner.job.run import run_job
from runner.store.remote import Remote
from runner.store.result import Result


def order_from(here: Here) -> Order:
    return Order(here.env, Halt(), checkout=here.checkout, approve=here.approve)


def work_on(remote: Remote, job_id: str, order: Order) -> Result:
    """SIGTERM, SIGHUP and Ctrl-C save the job. So does a repeat: GitHub Actions sends two."""
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: order.halt.set("signal"))
    with progress() as view:
        return run_job(remote, job_id, replace(order, views=[view]))
