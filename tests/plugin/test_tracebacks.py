"""The traceback that a verdict takes over from the app's error."""

import traceback

import openai
import pytest

from callsheet._tracebacks import take_over


def functions_in(error):
    return [frame.name for frame in traceback.extract_tb(error.__traceback__)]


def test_a_verdict_gets_the_apps_frames_and_the_clients_are_cut_from_each_cause(client):
    def app():
        try:
            client.with_options(max_retries=0).responses.create(model="m", input="A", timeout=0)
        except openai.OpenAIError as error:
            raise RuntimeError from error

    with pytest.raises(RuntimeError) as caught:
        app()
    assert "create" in functions_in(caught.value.__cause__)
    verdict = AssertionError()
    take_over(verdict, caught.value)
    assert functions_in(verdict)[1:] == ["app"]
    assert functions_in(caught.value.__cause__) == ["app"]
    take_over(verdict, None)
    assert verdict.__traceback__ is None
