"""Waiting, on a thread or in a task, until an answer is due."""

import anyio

from callsheet._relay.messages import Answer


def wait_until_due(answer: Answer) -> None:
    __tracebackhide__ = True
    if answer.hold is None:
        return
    try:
        for signal, seconds in answer.hold.waits(in_task=False):
            signal.wait(seconds)
    finally:
        answer.hold.finish()


async def wait_until_due_async(answer: Answer) -> None:
    __tracebackhide__ = True
    if answer.hold is None:
        await anyio.sleep(0)  # A real request always lets other tasks run.
        return
    try:
        await anyio.sleep(0)
        for signal, seconds in answer.hold.waits(in_task=True):
            if seconds:
                await signal.wait_async(seconds)
            else:
                await anyio.sleep(0)
    finally:
        answer.hold.finish()
