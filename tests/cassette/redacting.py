"""What the tests of redaction share."""

from loopback import call

from callsheet import load, use_cassette

SECRET = "kV7madeUp93xQ2forTests"
OTHER = "stand-in"


def send_output(client, output):
    """Sends the model what a tool returned."""
    answer = {"type": "function_call_output", "call_id": "call_1", "output": output}
    return client.responses.create(model="m", input=[call(1), answer])


def stored_output(cassette):
    return load(cassette).exchanges[-1].request["input"][-1]["output"]


def record_and_replay(cassette, app, **options):
    """What the app gave live, and what it gave in replay."""
    results = []
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode, **options):
            results.append(app())
    return results
