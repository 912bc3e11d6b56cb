"""The app whose run is in `v3.json`, a recording of llama.cpp with SmolLM2. Neither file may ever change.

The second question was "Name one river." while recording. It was then edited, and accepted.
"""

import socket
import tempfile
import uuid
from datetime import datetime

import openai


def run(origin):
    """Uses all that format 3 adds. Gives the values that it made, and the model's answers."""
    client = openai.OpenAI(base_url=f"{origin}/v1", api_key="unused", max_retries=0)
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        made = [f"{datetime.now():%Y-%m-%d %H:%M}", str(uuid.uuid4()), folder, f"localhost:{listener.getsockname()[1]}"]
    questions = [f"Repeat this exactly: {' and '.join(made)}", "Name one river, please."]
    return made, [client.responses.create(model="smollm2", input=each, temperature=0).output_text for each in questions]
