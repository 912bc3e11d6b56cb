"""Names the model's other endpoints, which the simulator doesn't serve, when an app calls one."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlsplit

from callsheet._blocks.polling.source import PacedSource
from callsheet._fuzz.trials import Bug
from callsheet._wire.endpoints import other_api_path
from callsheet._wire.servers import is_for_model

_WITH_LOOPS = {
    r"/chat/completions": "Chat Completions",
    r"/completions": "the legacy Completions API",
    r"/v1/(assistants|threads)(/.*)?": "the Assistants API",
    r"/v1/messages": "Anthropic's Messages API",
    r":(streamG|g)enerateContent": "Gemini's API",
    r"/model/.+/converse(-stream)?": "Bedrock's Converse API",
}
_MOVE_THE_LOOP = (
    "fuzz_loop simulates only the Responses API, so have the app or its framework use that. If this is a side request, "
    "mock it. fuzz_handler tests a tool under any API."
)


class OtherApi(NamedTuple):
    name: str
    has_loops: bool
    """Whether an app could run its tool loop on it."""


class NotingSource(PacedSource):
    """Remembers what the requests that it leaves to the guard were for."""

    loop_api: OtherApi | None = None
    """The first that has loops."""
    latest_api: OtherApi | None = None
    """That of the latest request, if it was for a model."""

    def leaves_alone(self, url: str, headers: Mapping[str, str]) -> bool:
        if not super().leaves_alone(url, headers):
            return False
        self.latest_api = api = _api_of(url, headers)
        if self.loop_api is None and api is not None and api.has_loops:
            self.loop_api = api
        return True


def as_wrong_api(bug: Bug, api: OtherApi) -> Bug:
    """For a run that never called the Responses API. However it ended, that is what the user needs to hear."""
    summary = f"called {api.name} and never the Responses API, so there is nothing to fuzz"
    return replace(bug, summary=summary, advice=_MOVE_THE_LOOP)


def as_refused_call(bug: Bug, api: OtherApi) -> Bug:
    """For a refused connection. The usual advice would send a paid request out in every example."""
    summary = f"called {api.name}, which is not simulated, and so {bug.summary}"
    return replace(bug, summary=summary, advice="mock that request (respx and the like still answer).")


def _api_of(url: str, headers: Mapping[str, str]) -> OtherApi | None:
    path = urlsplit(url).path.rstrip("/")
    if not is_for_model(url, headers) and not path.endswith(("/converse", "/converse-stream")):
        return None
    for ending, name in _WITH_LOOPS.items():
        if re.search(f"{ending}$", path):
            return OtherApi(name, has_loops=True)
    ending = other_api_path(url) or ""
    if ending:
        return OtherApi(f"the model's /{ending.split('/')[1]} endpoint", has_loops=False)
    return OtherApi("another endpoint of a model", has_loops=False)
