import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from cli.running import callsheet, save_cassette
from importers.foreign_files import save_vcrpy
from rules.made_up import call, http, message, output, reasoning, response, tool, turn


def recording(n=1, prompt="Weather?", arguments='{"a": 1, "b": 2}', result="20", answer="Sunny.", **fields):
    items = [{"role": "user", "content": prompt}, reasoning(n), call(n, arguments=arguments), output(n, output=result)]
    fields = {"tools": [tool()], "instructions": "Be brief.\nBe kind."} | fields
    return [
        turn(items[:1], items[1:3], id=f"resp_{n}a", **fields),
        turn(items, [message(n, answer)], id=f"resp_{n}b", **fields),
    ]


def changes(tmp_path, old, new):
    paths = save_cassette(tmp_path / "old.json", old), save_cassette(tmp_path / "new.json", new)
    status, out, _ = callsheet("diff", *paths)
    lines = [" ".join(line.split()) for line in out.splitlines()[2:] if line[0] in "+-"]
    assert (status, callsheet("diff", "--exit-code", *paths).status) == (0, bool(lines))
    return lines


def test_ids_encrypted_content_and_the_spelling_of_json_are_left_out(tmp_path):
    assert changes(tmp_path, recording(1), recording(2, arguments='{"b":2,"a":1}')) == []
    out = callsheet("diff", save_vcrpy(tmp_path / "a.yaml", recording(3)), tmp_path / "new.json").out
    assert out.endswith("No change, apart from ids, times and encrypted content.\n")


def test_the_number_of_polls_is_left_out(tmp_path):
    def polled(times):
        waiting = [http("GET", "/responses/r", reply=response([], "r", "in_progress"))] * times
        return [
            turn("Hi", id="r", state="queued"),
            *waiting,
            http("GET", "/responses/r", reply=response([message()], "r")),
        ]

    assert changes(tmp_path, polled(1), polled(4)) == []


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        ({"model": "gpt-6"}, "model gpt-5.5", "model gpt-6"),
        ({"prompt": "Rain?"}, "user Weather?", "user Rain?"),
        ({"instructions": "Be brief.\nBe rude."}, "Be kind.", "Be rude."),
        ({"arguments": '{"a": true}'}, 'call get_weather({"a": 1, "b": 2})', 'call get_weather({"a": true})'),
        ({"result": "21"}, "output 20", "output 21"),
        ({"answer": "Wet.\x1b"}, "assistant Sunny.", "assistant Wet.\\x1b"),
        ({"tools": [tool(strict=False)]}, "tool get_weather strict: true", "tool get_weather strict: false"),
    ],
)
def test_each_change_is_one_pair_of_lines(tmp_path, change, old, new):
    assert changes(tmp_path, recording(1), recording(2, **change)) == [f"- {old}", f"+ {new}"]


def test_tokens_settings_and_other_requests(tmp_path):
    new = [*recording(temperature=0.5), http("GET", "/forecast", reply={"sky": "blue"})]
    new[1]["response"]["usage"] = {"input_tokens": 50, "output_tokens": 2, "total_tokens": 52}
    lines = changes(tmp_path, recording(), new)
    assert {"+ temperature 0.5", "- tokens 10 in, 2 out", "+ tokens 50 in, 2 out", '+ received {"sky": "blue"}'} < {
        *lines
    }
    assert lines[-1] == "+ total 2 turns, 1 call, 64 tokens (60 in, 4 out)"


def test_a_change_at_the_end_of_a_huge_line_shows(tmp_path):
    old, new = changes(tmp_path, *(recording(result=json.dumps("x" * 50_000 + end)) for end in "ab"))
    assert old[1:] != new[1:]
    assert len(new) < 2100


def test_wrong_arguments():
    assert [callsheet("diff", *files).status for files in (["a"], ["a", "b"], ["a", "b", "c"])] == [2, 2, 2]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_as_a_git_diff_driver(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def git(*arguments):
        done = subprocess.run(["git", *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return " ".join(done.stdout.split())

    git("init")
    git("config", "diff.callsheet.command", f"{shlex.quote(sys.executable)} -m callsheet diff")
    (tmp_path / ".gitattributes").write_text("cassettes/**/*.json diff=callsheet\n")
    folder = tmp_path / "cassettes"
    for name in ("changed", "gone", "moved", "spoilt"):
        save_cassette(folder / f"{name}.json", [turn(f"{name} {n} " * 50, id=f"{name}{n}") for n in range(9)])
    save_cassette(folder / "changed.json", recording(1))
    git("add", ".")
    before = git("write-tree")
    save_cassette(folder / "changed.json", recording(2, answer="Wet."))
    save_cassette(folder / "added.json", [turn("Brand new.")])
    (folder / "gone.json").unlink()
    (folder / "moved.json").rename(folder / "there.json")
    (folder / "spoilt.json").write_text("{")
    git("add", ".")

    out = git("diff", "-M90%", before)
    assert (
        "+++ b/cassettes/changed.json @@ turn 1 @@ output 20 tokens 10 in, 2 out @@ turn 2 @@ - assistant Sunny." in out
    )
    assert "+ user Brand new." in out
    assert "- user gone 0" in out
    assert "--- a/cassettes/moved.json +++ b/cassettes/there.json No change" in out
    assert "cassettes/spoilt.json changed, but can't be compared" in out


def server(label, url):
    return {"type": "mcp", "server_label": label, "server_url": url}


def namespace(name, **changes):
    return {"type": "namespace", "name": name, "description": "Some tools.", "tools": [tool("get", **changes)]}


def hosted(**result):
    return {"type": "mcp_call", "id": "mcp_1", "name": "find", "arguments": "{}", **result}


SMALL_CHANGES = {
    "one of two servers": (lambda url: [turn("Hi", tools=[server("a", url), server("b", "x")])], "a server_url: new"),
    "one of two namesakes": (
        lambda text: [turn("Hi", tools=[namespace("a", description=text), namespace("b")])],
        "a.get description: new",
    ),
    "a field that goes later": (
        lambda age: [turn("Hi", tools=[tool()]), turn("Hi!", tools=[tool(strict=age == "old" or None)], id="resp_y")],
        "get_weather strict: (none)",
    ),
    "a call's namespace": (lambda name: [turn("Hi", [call(namespace=name)])], "call new.get_weather("),
    "a hosted call's result": (lambda text: [turn("Hi", [hosted(output=text)])], "output new"),
}


@pytest.mark.parametrize(("exchanges", "shown"), SMALL_CHANGES.values(), ids=SMALL_CHANGES)
def test_no_change_to_a_tool_or_a_call_is_missed(tmp_path, exchanges, shown):
    lines = changes(tmp_path, exchanges("old"), exchanges("new"))
    assert [line for line in lines if line.startswith("+") and shown in line]


def test_the_id_of_any_kind_of_item_is_left_out(tmp_path):
    assert changes(tmp_path, recording(result=f"ctc_{'0a' * 10}"), recording(result=f"ctc_{'1b' * 10}")) == []
