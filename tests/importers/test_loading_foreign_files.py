import gzip
import io
import json
import sys
import zlib
from collections import OrderedDict
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from importers.foreign_files import entry, interaction, save, save_har, save_interactions, save_vcrpy
from requests.structures import CaseInsensitiveDict
from rules.made_up import USER, http, message, sound_loop, streamed, turn
from shared_data import SHARED, conversations, needs_shared

from callsheet import CassetteError, History, load
from callsheet._history import raw_history
from callsheet._importers import compression
from callsheet._importers.inert_yaml import parse_yaml
from callsheet._wire.endpoints import endpoint_of

LOOP = [sound_loop()[0], streamed(sound_loop()[1]), turn("날씨는요? ☀", [message(text="맑음")])]
EXPECTED = History.from_exchanges(LOOP)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cassette.yaml"


@pytest.mark.slow
@needs_shared
def test_every_real_file_loads_to_its_traffic():
    folder = SHARED / "corpus" / "cassettes"
    lines = {(line["source"], line["path"]): line for line in conversations()}
    index = json.loads((folder / "index.json").read_text())
    assert len(index) == 34
    for name, origin in index.items():
        loaded = [exchange for exchange in load(folder / name).exchanges if endpoint_of(exchange.url)]
        assert History.from_exchanges(lines[origin["source"], origin["path"]]["exchanges"]).exchanges == loaded, name


def as_parsed_body(record):
    record["request"]["parsed_body"] = json.loads(record["request"].pop("body"))
    with suppress(ValueError):
        record["response"]["parsed_body"] = json.loads(record["response"]["body"]["string"])
        del record["response"]["body"]


def as_old_httpx(record):
    response = record["response"]
    headers = {name: values[0] for name, values in response["headers"].items()}
    record["response"] = {"content": response["body"]["string"], "status_code": 200, "headers": headers}


def as_cassetter(record):
    record["request"]["body"] = {"type": "json", "content": json.loads(record["request"]["body"])}
    record["response"] |= {"status": 200, "body": {"type": "text", "content": record["response"]["body"]["string"]}}


def with_python_objects(record):
    record["request"]["body"] = io.BytesIO(record["request"]["body"].encode())
    record["request"]["headers"] = CaseInsensitiveDict(record["request"]["headers"])
    record["response"]["headers"] = OrderedDict((name, tuple(v)) for name, v in record["response"]["headers"].items())


@pytest.mark.parametrize("change", [len, as_parsed_body, as_old_httpx, as_cassetter, with_python_objects])
def test_each_layout_gives_the_same_history(path, change):
    records = [interaction(exchange) for exchange in LOOP]
    for record in records:
        change(record)
    history = load(save_interactions(path, records))
    assert history == EXPECTED
    assert raw_history(history).exchanges[1].reply.headers["content-type"] == "text/event-stream"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"# A comment\n---\n{text}...\n",
        lambda text: json.dumps(yaml.safe_load(text)),
        lambda text: yaml.dump(yaml.safe_load(text), default_flow_style=True, allow_unicode=True),
        lambda text: text.replace("POST", "post").replace("Content-Type", "CONTENT-TYPE"),
    ],
)
def test_a_resaved_file_gives_the_same_history(path, resave):
    assert load(str(save(path, resave(save_vcrpy(path, LOOP).read_text())))) == EXPECTED


def raw_deflate(content):
    return zlib.compress(content, wbits=-15)


def compressor(encoding):
    if library := {"br": "brotli", "zstd": "zstandard"}.get(encoding):
        return pytest.importorskip(library).compress
    return {"gzip": gzip.compress, "deflate": zlib.compress, "Deflate": raw_deflate}[encoding]


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "Deflate", "br", "zstd"])
class TestCompressedBodies:
    def test_are_decoded(self, path, encoding):
        compress = compressor(encoding)
        records = [interaction(each, lambda text: compress(text.encode()), Content_Encoding=encoding) for each in LOOP]
        history = load(save_interactions(path, records))
        assert history == EXPECTED
        assert "content-encoding" not in raw_history(history).exchanges[0].reply.headers

    def test_may_have_been_decoded_already(self, path, encoding):
        assert load(save_interactions(path, [interaction(e, Content_Encoding=encoding) for e in LOOP])) == EXPECTED

    def test_share_one_limit(self, path, encoding, monkeypatch):
        monkeypatch.setattr(compression, "MAX_INFLATED", 2**20)
        bomb = compressor(encoding)(b"0" * 600_000)
        records = [interaction(each, lambda _: bomb, Content_Encoding=encoding) for each in LOOP]
        with pytest.raises(CassetteError, match=r"interaction 2 .* past the limit of 1 MiB"):
            load(save_interactions(path, records))


def test_a_missing_decompressor_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "brotli", None)
    with pytest.raises(CassetteError, match="pip install brotli"):
        load(save_interactions(path, [interaction(LOOP[0], lambda _: b"\x8b\xff", Content_Encoding="br")]))


def test_python_tags_are_never_run(path, tmp_path):
    witness = tmp_path / "witness"
    text = save_vcrpy(path, LOOP).read_text()
    text = text.replace("message: OK", f"message: !!python/object/apply:os.mkdir [{json.dumps(str(witness))}]")
    text = text.replace("code: 200", "code: !!python/object/apply:http.HTTPStatus [200]")
    text = text.replace("Content-Type:", "? !!python/object/new:multidict.istr [Content-Type]\n      :")
    text = text.replace("method: POST", "method: !!python/unicode POST\n    cls: !!python/name:os.system ''")
    assert load(save(path, text)) == EXPECTED
    assert not witness.exists()


def test_other_http_is_kept_byte_for_byte(path):
    record = interaction(http("PUT", "/upload"), lambda _: b"\xff\x00")
    record["request"]["body"] = "a=1"
    [exchange] = raw_history(load(save_interactions(path, [record]))).exchanges
    assert (exchange.sent.raw, exchange.reply.raw) == (b"a=1", b"\xff\x00")


def test_har_entries_are_put_in_order_and_may_lack_a_reply(tmp_path):
    entries = [entry(exchange, second) for second, exchange in enumerate([*LOOP, turn([USER], status=None)])]
    *answered, failed = load(save_har(tmp_path / "a.har", entries[::-1])).exchanges
    assert (History(answered), failed.status) == (EXPECTED, None)


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
DEEP_ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(text, cause, id=cause)
        for text, cause in [
            ("", "empty"),
            ("name: not a cassette", "not a callsheet cassette, a vcrpy cassette or a HAR file"),
            ("interactions:\n", "list is missing"),
            ("interactions:\n- request: {method: GET, uri: x}\n", "interaction 1 has no response"),
            ("interactions:\n- request:\n    body: 'sk-secret", "not valid YAML at line"),
            ("interactions:\n- {request: {method: POST., uri: x}, response: {status: 200}}", "for its HTTP method"),
            ("interactions:\n<<<<<<< HEAD\n", "merge conflict at line 2"),
            ("interactions: []\n---\ninteractions: []\n", "2 YAML documents"),
            ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
            ("a: \x00", "control character"),
            (ALIAS_BOMB, "aliases expand"),
            ("a: &a [*a]", "holds the alias itself"),
            (DEEP_ALIASES, "nested past the limit"),
            ("a: " + "[" * 100_000, "nested past"),
            ("- " * 100_000, "nested"),
        ]
    ],
)
def test_an_unusable_file_is_named_with_its_cause(path, text, cause):
    with pytest.raises(CassetteError, match=cause) as caught:
        load(save(path, text))
    assert str(caught.value).startswith(f"{path}: ")
    assert "sk-secret" not in str(caught.value)


def test_a_turn_that_cannot_be_read_is_not_passed_over(path):
    record = interaction(LOOP[0])
    record["request"]["body"] = record["request"]["body"][:-5]
    with pytest.raises(CassetteError, match="JSON is cut"):
        load(save_interactions(path, [record]))


def test_aliases_and_merges_in_measure_are_followed():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: *a") == {
        "a": {"x": 1, "y": 2},
        "b": {"x": 1, "y": 3},
        "c": {"x": 1, "y": 2},
    }


TEXT = st.text(max_size=8) | st.sampled_from(["no", "1e5", "0o7", "12:30", "2020-10-01", "null", "007", "tRuE", "1.5"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.slow
@settings(max_examples=200, derandomize=True, deadline=None)
@given(JSON)
def test_any_json_that_pyyaml_wrote_is_read_back(value):
    assert json.dumps(parse_yaml(yaml.dump([value], sort_keys=False))) == json.dumps([value])


@pytest.mark.slow
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(["vcrpy", "har"]), st.lists(st.integers(0, 9), min_size=1, max_size=5), JSON)
def test_any_value_in_any_place_loads_or_is_refused(tmp_path_factory, layout, steps, value):
    record = interaction(LOOP[0]) if layout == "vcrpy" else entry(LOOP[0])
    holder, key = [record], 0
    records = holder
    for step in steps[1:]:
        if isinstance(child := holder[key], dict | list) and child:
            holder, key = child, list(child if isinstance(child, dict) else range(len(child)))[step % len(child)]
    holder[key] = value
    file = tmp_path_factory.getbasetemp() / f"spoilt.{layout}"
    try:
        outcome = len(load((save_interactions if layout == "vcrpy" else save_har)(file, records)).exchanges)
    except CassetteError as error:
        outcome = str(error).partition(": ")[0]
    assert outcome in (1, str(file))
