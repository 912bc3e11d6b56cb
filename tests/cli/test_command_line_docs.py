import re
import shlex

import pytest
from cli.running import callsheet
from importers.foreign_files import save, save_vcrpy
from rules.made_up import USER, call, message, output, turn
from shared_data import ROOT

from callsheet._cassette.files import MAX_BYTES, MAX_FILE_DEPTH
from callsheet._importers.compression import MAX_INFLATED
from callsheet._importers.inert_yaml import MAX_GROWTH

PAGE = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
MOVING = (ROOT / "docs" / "moving-from-vcrpy.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = [call(1), call(2, "get_time")]
    loop = [turn([USER], calls), turn([USER, *calls, output(1)], [message()])]
    save_vcrpy(tmp_path / "tests/cassettes/test_trip/test_plan.yaml", loop)
    save(tmp_path / "pyproject.toml", "")
    (tmp_path / "cassettes").mkdir()


def test_the_commands_print_what_the_page_shows():
    examples = re.findall(r"```sh\ncallsheet (.*)\n```\n\n```text\n((?s:.*?))```", PAGE)
    assert len(examples) == 2
    for command, shown in examples:
        assert re.fullmatch("(?s:.*)".join(map(re.escape, shown.split("...\n"))), callsheet(*shlex.split(command)).out)


def test_cassettes_land_where_the_page_says(tmp_path):
    save_vcrpy(tmp_path / "tests/fixtures/plan.yaml", [turn([USER])])
    assert callsheet("import", "tests").status == 0
    written = [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("cassettes/**/*.json")]
    assert sorted(written) == sorted(re.findall(r"\| `(cassettes/\S+)`", MOVING))


def test_the_stated_limits_are_the_real_ones():
    for limit in (
        f"{MAX_BYTES >> 20} MiB",
        f"{MAX_FILE_DEPTH} levels",
        f"{MAX_GROWTH} times",
        f"{MAX_INFLATED >> 20} MiB",
    ):
        assert f"| {limit}" in PAGE
