import re
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callsheet._cassette.names import cassette_path

FOLDER = Path("cassettes")
pieces = st.sampled_from([*"aA._ /\\:*?<>|~[]\0\n", "::", "..", "con", "NUL", "é", "e\u0301", "한", "\ud800", "x" * 90])
names = st.lists(pieces, min_size=1, max_size=5).map("".join)


@pytest.mark.parametrize(
    ("nodeid", "path"),
    [
        ("tests/test_a.py::test_b", "tests/test_a/test_b.json"),
        ("test_a.py::test_b[gpt-5.5-1]", "test_a/test_b[gpt-5.5-1].json"),
        # Released cassettes are found by these names, so they must never change.
        ("test_a.py::TestB::test_c[../x y]", "test_a/TestB.test_c[.._x_y]~2aea33a0b5.json"),
    ],
)
def test_the_path_mirrors_the_test(nodeid, path):
    assert cassette_path(FOLDER, nodeid) == FOLDER / path


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sets(names, min_size=2, max_size=12))
@pytest.mark.slow
def test_any_test_ids_get_safe_and_distinct_names(ids):
    paths = [cassette_path(FOLDER, f"test_a.py::{name}") for name in ids]
    assert len({unicodedata.normalize("NFD", path.name).casefold() for path in paths}) == len(ids)
    for path in paths:
        assert path.parent == FOLDER / "test_a"
        assert len(path.name.encode()) <= 100
        assert not re.search(r'[\x00-\x1f<>:"/\\|?*]|^\.|^(con|nul)\.', path.name, re.IGNORECASE)


def test_a_test_outside_the_root_stays_inside_the_folder():
    assert ".." not in cassette_path(FOLDER, "../other/test_a.py::test_b").parts


def test_a_name_gets_a_hash_only_past_80_characters():
    longest = "test_" + "x" * 75
    assert cassette_path(FOLDER, f"test_a.py::{longest}").stem == longest
    assert cassette_path(FOLDER, f"test_a.py::{longest}y").stem.startswith(f"{longest}~")


def test_a_name_with_a_dot_is_kept_apart_from_a_method():
    assert cassette_path(FOLDER, "test_a.py::suite.case") != cassette_path(FOLDER, "test_a.py::suite::case")


def test_a_folder_is_not_named_for_a_windows_device():
    assert cassette_path(FOLDER, "aux/test_a.py::test_b").parts[1].startswith("_aux~")
