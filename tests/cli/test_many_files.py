"""What the commands do with several files at once."""

import pytest
from cli.running import callsheet, save_cassette
from importers.foreign_files import save, save_vcrpy
from rules.made_up import NEXT, USER, call, message, output, sound_loop, tool, turn, without


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_advice_is_told_once_whatever_its_turn_its_call_and_its_size(tmp_path):
    save_cassette(tmp_path / "a.json", [turn([USER, call(1), output(1, output="1" * 20_001)])])
    save_cassette(tmp_path / "b.json", [turn([NEXT]), turn([USER, call(2), output(2, output="1" * 30_000)])])
    out = callsheet("check", ".").out
    assert out.count("oversized-output") == 1
    assert "The same in 1 other file." in out


def test_different_advice_about_one_tool_is_told_separately(tmp_path):
    save_cassette(tmp_path / "a.json", sound_loop(tools=[tool(strict=False)]))
    save_cassette(tmp_path / "b.json", sound_loop(tools=[without(tool(), "strict")]))
    assert callsheet("check", ".").out.endswith("2 pieces of advice.\n")


def test_dropped_instructions_are_told_once_whatever_they_said(tmp_path):
    for day in ("Monday", "Tuesday"):
        first = turn([USER], [message()], id="resp_1", instructions=f"It is {day}.")
        save_cassette(tmp_path / f"{day}.json", [first, turn([NEXT], previous_response_id="resp_1")])
    assert callsheet("check", ".").out.count("dropped-instructions") == 1


def test_a_virtual_environment_is_not_searched(tmp_path):
    save_cassette(tmp_path / "mine.json", sound_loop())
    save_cassette(tmp_path / "env/theirs.json", [turn([USER, call()])])
    save(tmp_path / "env/pyvenv.cfg", "")
    assert callsheet("check", ".") == (0, "Checked 1 file with 2 model turns: no failing findings.\n", "")


def test_imports_whose_names_differ_only_in_case_collide(tmp_path):
    save_vcrpy(tmp_path / "one/Plan.yaml", [turn([USER])])
    save_vcrpy(tmp_path / "two/plan.yaml", [turn([NEXT])])
    status, _, err = callsheet("import", "one", "two", "--out", "new")
    assert status == 2
    assert "is already taken by" in err


def test_a_rename_from_git_shows_both_names(tmp_path):
    old = save_cassette(tmp_path / "old.json", [turn([USER])])
    new = save_cassette(tmp_path / "new.json", [turn([NEXT])])
    out = callsheet("diff", "was.json", old, "0", "100644", new, "1", "100644", "is.json", "similarity index 90%").out
    assert out.startswith("--- a/was.json\n+++ b/is.json\n")
