"""A few of many values, the same in every run."""

from typing import TypeVar

T = TypeVar("T")


def evenly_sampled(values: list[T], most: int) -> list[T]:
    stride = len(values) // (most + 1) + 1
    return values[::stride]
