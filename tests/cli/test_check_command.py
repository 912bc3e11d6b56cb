import json
import os
import subprocess
import sys

import pytest
from cli.running import callsheet, save_cassette
from importers.foreign_files import KEY, entry, save, save_har, save_vcrpy
from rules.made_up import USER, call, message, output, sound_loop, tool, turn
from shared_data import ROOT

from callsheet._rules.catalogue import RULES

FAULTY = [turn([USER], [call()]), turn([USER, call()])]
ADVISED = sound_loop(tools=[tool(strict=False)])


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_clean_file(tmp_path):
    save_cassette(tmp_path / "a.json", sound_loop())
    assert callsheet("check", "a.json") == (0, "Checked 1 file with 2 model turns: no failing findings.\n", "")


def test_a_folder_of_every_kind_of_file(tmp_path):
    save_cassette(tmp_path / "t/a.json", FAULTY)
    save_vcrpy(tmp_path / "t/deep/b.YML", FAULTY)
    save_har(tmp_path / "t/c.har", [entry(exchange) for exchange in FAULTY])
    save(tmp_path / "t/tools.json", json.dumps([tool("a.b")]))
    for foreign in ("t/data.json", "t/compose.yaml"):
        save(tmp_path / foreign, '[{"type": "cat"}]')
    for hidden in ("t/.git/x.json", "t/node_modules/x.json", "t/notes.txt"):
        save(tmp_path / hidden, "{")
    status, out, err = callsheet("check", "t", "t/a.json")
    assert (status, err) == (1, "")
    assert "a.json: missing-tool-output (rejected): turn 2 sends no output for get_weather" in out
    assert out.endswith("4 files with 6 model turns: 4 failing findings (3 missing-tool-output, 1 invalid-tool).\n")


def test_advice_is_told_once_and_fails_only_when_denied(tmp_path):
    for name in "abc":
        save_vcrpy(tmp_path / f"{name}.yaml", ADVISED)
    status, out, _ = callsheet("check", ".")
    assert (status, out.count("not-strict")) == (0, 1)
    assert "The same in 2 other files." in out
    assert callsheet("check", "-q", ".").out.splitlines() == out.splitlines()[-1:]
    assert callsheet("check", "--deny", "not-strict", ".").status == 1
    assert (
        callsheet("check", "--deny", "not-strict", "--allow", "retired-model,not-strict:get_weather", ".").status == 0
    )


def test_one_bad_file_does_not_stop_the_rest(tmp_path):
    save(tmp_path / "a.json", '{"callsheet": 1, "exch')
    save_vcrpy(tmp_path / "b.yaml", FAULTY)
    status, out, err = callsheet("check", ".", "gone.har")
    assert status == 2
    assert "missing-tool-output" in out
    assert [line.split(": ")[1] for line in err.splitlines()] == ["a.json", "gone.har"]


def test_json_output(tmp_path):
    save_vcrpy(tmp_path / "a.yaml", FAULTY)
    status, out, _ = callsheet("check", "--format", "json", "a.yaml", "gone.json")
    report = json.loads(out)
    [finding] = report["findings"]
    assert finding.pop("message").startswith("turn 2 sends no output")
    assert finding == {"path": "a.yaml", "rule": "missing-tool-output", "level": "rejected", "fails": True} | {
        "call_id": "call_1",
        "turn": 2,
        "exchange": 1,
    }
    assert (status, report["files"], report["turns"], report["errors"][0]["path"]) == (2, 1, 2, "gone.json")


@pytest.mark.parametrize("document", [[tool("a.b")], {"model": "m", "tools": [tool("a.b")]}, tool("a.b")])
def test_tools_in_a_list_in_a_request_or_alone(tmp_path, document):
    status, out, _ = callsheet("check", save(tmp_path / "tools.json", "\ufeff" + json.dumps(document)))
    assert (status, out.count("invalid-tool (rejected)")) == (1, 1)


@pytest.mark.parametrize("text", ["[1, 2]", '{"a": 1}', "3", json.dumps([tool(), None]), "[" * 100_000])
def test_a_named_file_that_holds_something_else_is_unusable(tmp_path, text):
    save(tmp_path / "x.json", text)
    status, out, err = callsheet("check", "x.json")
    assert (status, out) == (2, "")
    assert err.startswith("error: x.json: ")


def test_nothing_to_check_is_not_a_pass():
    assert callsheet("check", ".") == (2, "", "error: .: the folder holds no recording and no tools\n")


def test_an_unknown_rule_is_a_usage_error():
    status, _, err = callsheet("check", "--allow", "not-stict", ".")
    assert status == 2
    assert "--allow: there is no rule named 'not-stict'. Did you mean 'not-strict'?" in err


@pytest.mark.parametrize("command", [["check"], ["check", "--format=json"], ["show"], ["diff", os.devnull]])
def test_no_secret_is_printed_even_in_part(tmp_path, command):
    outputs = [output(output="x" * padding + KEY) for padding in (70, 390)]
    echoes = [turn([USER, call(), *outputs], [message(text=KEY)])]
    out = callsheet(*command, save_vcrpy(tmp_path / "a.yaml", echoes)).out
    assert "<redac" in out
    assert KEY[:6] not in out


def test_show_puts_findings_in_place_and_keeps_markup_as_text(tmp_path):
    text = "[bold]a[/bold]\x1b[0m\n" + "b" * 500
    path = save_cassette(tmp_path / "a.json", [*FAULTY, turn("Hi", [message(text=text)])])
    status, out, _ = callsheet("show", path)
    assert status == 0
    assert out.index("turn 2  ") < out.index("! rejected   missing-tool-output") < out.index("turn 3  ")
    assert "[bold]a[/bold]\\x1b[0m\n" in out
    assert out.endswith("total  3 turns, 1 call, 36 tokens (30 in, 6 out)\n")
    assert "b" * 500 not in out
    assert "b" * 500 in callsheet("show", "--full", path).out
    assert callsheet("show", "gone.json").status == 2


def test_rules_are_listed_and_explained():
    listing = callsheet("rules").out
    assert all(f"  {name} " in listing for name in RULES)
    assert RULES["unanswered-call"].doc in callsheet("rules", "unanswered-call").out
    status, _, err = callsheet("rules", "unanswered")
    assert (status, "Did you mean 'unanswered-call'" in err) == (2, True)


def test_the_page_of_rules_is_current():
    assert (ROOT / "docs" / "rules.md").read_text(encoding="utf-8") == callsheet("rules", "--format", "markdown").out


@pytest.mark.parametrize("command", ["check", "show", "diff", "import", "rules"])
def test_help(command):
    assert f"    {command} " in callsheet().err
    assert callsheet(command, "--help").out.startswith(f"usage: callsheet {command}")


@pytest.mark.slow
def test_a_pipe_gets_no_colour_and_survives_any_encoding(tmp_path):
    path = save_cassette(tmp_path / "a.json", [turn("날씨")])
    environment = os.environ | {"FORCE_COLOR": "1", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-m", "callsheet", "show", path], capture_output=True, env=environment)
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\ub0a0" in done.stdout
    assert b"\x1b" not in done.stdout


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_colour_and_a_progress_bar(tmp_path):
    save_cassette(tmp_path / "[red]a.json", FAULTY)
    ours, theirs = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    command = [sys.executable, "-m", "callsheet", "check", "."]
    with (
        subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process,
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        while b"failing" not in shown:
            shown += screen.read(4096)
        assert process.wait() == 1
    assert b"Checking" in shown
    assert b"\x1b[1;31m[red]a.json: missing-tool-output" in shown
