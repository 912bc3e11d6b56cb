"""The less usual things that a foreign file may hold."""

import zlib
from datetime import UTC, datetime

import pytest
from importers.foreign_files import interaction, save_interactions
from rules.made_up import sound_loop

from callsheet import CassetteError, History, load
from callsheet._history import raw_history
from callsheet._importers.detect import read_document, recognise
from callsheet._importers.inert_yaml import parse_yaml

TURN = sound_loop()[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cassette.yaml"


def test_a_repeated_header_keeps_every_value(path):
    record = interaction(TURN)
    record["response"]["headers"]["Link"] = ["<a>", "<b>"]
    [exchange] = raw_history(load(save_interactions(path, [record]))).exchanges
    assert exchange.reply.headers["link"] == "<a>, <b>"


def test_a_file_is_dated_by_its_first_reply(path):
    records = [interaction(TURN), interaction(TURN)]
    for record, date in zip(records, ["Tue, 04 Mar 2025 05:06:07 GMT", "Wed, 05 Mar 2025 00:00:00 GMT"], strict=True):
        record["response"]["headers"] = {"Date": [date]}
    save_interactions(path, records)
    assert recognise(read_document(path), path).recorded_at == datetime(2025, 3, 4, 5, 6, 7, tzinfo=UTC)


@pytest.mark.parametrize("window", [zlib.MAX_WBITS, -zlib.MAX_WBITS], ids=["with a header", "without"])
def test_both_kinds_of_deflate_are_read(path, window):
    record = interaction(TURN, encode=lambda text: zlib.compress(text.encode(), wbits=window))
    record["response"]["headers"]["Content-Encoding"] = ["deflate"]
    assert load(save_interactions(path, [record])) == History.from_exchanges([TURN])


def test_in_a_merge_the_mappings_own_keys_win_and_then_the_earlier_base():
    document = parse_yaml("one: &one {a: 1, b: 1}\ntwo: &two {a: 2, b: 2, c: 2}\nboth: {<<: [*one, *two], a: 3}\n")
    assert document["both"] == {"a": 3, "b": 1, "c": 2}


def test_two_cassettes_in_one_file_are_refused(path):
    path.write_text("interactions: []\n---\ninteractions: []\n")
    with pytest.raises(CassetteError, match="holds 2 YAML documents"):
        load(path)
