"""A cassette is replaced only by one that can be read."""

import pytest

from callsheet import CassetteError, use_cassette
from callsheet._cassette import files


@pytest.mark.parametrize("text", ['{"callsheet": 2, "exchanges": [', '{"callsheet": 2, "exchanges": 7}'])
def test_what_cannot_be_read_back_replaces_nothing(cassette, client, monkeypatch, text):
    with use_cassette(cassette, "record"):
        client.responses.create(model="m", input="A")
    good = cassette.read_bytes()
    recording = files.read(cassette)

    monkeypatch.setattr(files, "lay_out", lambda document: text)  # This stands for a bug in the encoder.
    with pytest.raises(CassetteError):
        files.write(cassette, recording)

    assert cassette.read_bytes() == good
    assert list(cassette.parent.iterdir()) == [cassette]
