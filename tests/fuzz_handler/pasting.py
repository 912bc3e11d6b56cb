"""Runs the regression test that a failure prints."""

import asyncio
import dataclasses
import functools
import inspect
import textwrap
import unittest.mock

from callsheet import fuzz_handler


def regression_test(failure):
    return textwrap.dedent(str(failure).partition("  Regression test:\n")[2])


def paste(failure):
    """Runs it with the names that the calling test has."""
    test = inspect.currentframe().f_back
    exec(regression_test(failure), {"asyncio": asyncio, "fuzz_handler": fuzz_handler} | test.f_globals | test.f_locals)


def advised_call(error, **names):
    """Runs the line that a refusal ends in."""
    modules = {"dataclasses": dataclasses, "functools": functools, "unittest": unittest}
    exec(str(error).splitlines()[-1].strip(), {"fuzz_handler": fuzz_handler, **modules, **names})
