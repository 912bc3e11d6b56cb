"""Waiting, on a thread or in a task, until an answer is due."""

import anyio

from callsheet._relay.messages import Answer
from callsheet._relay.waiting import wait_out, wait_out_async


def wait_until_due(answer: Answer) -> None:
    __tracebackhide__ = True
    if answer.hold is None:
        return
    try:
        wait_out(answer.hold.waits(in_task=False))
    finally:
        answer.hold.finish()


async def wait_until_due_async(answer: Answer) -> None:
    __tracebackhide__ = True
    if answer.hold is None:
        await anyio.sleep(0)  # A real request always lets other tasks run.
        return
    try:
        await anyio.sleep(0)
        await wait_out_async(answer.hold.waits(in_task=True))
    finally:
        answer.hold.finish()
