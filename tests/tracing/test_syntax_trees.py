"""Reading users' source while the garbage collector is at work."""

import ast
import gc

from callsheet._fuzz.syntax_trees import syntax_tree


class Litter:
    """Its finalizer parses, as that of a failed asyncio task does when it logs its traceback."""

    def __init__(self):
        self.cycle = self

    def __del__(self):
        ast.parse("1")


def test_a_finalizer_that_parses_does_not_break_the_parse():
    source = "x = [1, 2, 3]\n" * 2000
    gc.collect()
    Litter()
    assert len(syntax_tree(source).body) == 2000


def test_the_collector_runs_again_after_a_syntax_error():
    assert syntax_tree("x = [").body == []
    assert gc.isenabled()


def test_a_collector_that_the_user_turned_off_stays_off():
    gc.disable()
    try:
        syntax_tree("x = 1")
        assert not gc.isenabled()
    finally:
        gc.enable()
