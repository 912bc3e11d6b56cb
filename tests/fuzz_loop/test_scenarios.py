"""A trial plays what a scenario says of the user, the model and the handlers."""

import gallery
from gallery import calls_in, create, output

from callsheet import Call
from callsheet._fuzz.drivers import search
from callsheet._fuzz.engine import Plan
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.scenario import HandlerRaises, ModelPlays, Scenario, UserSays
from callsheet._fuzz.loop.shrinking import simpler_scenarios
from callsheet._fuzz.loop.trial import FuzzedLoop
from callsheet._fuzz.profile import settings_for
from callsheet._fuzz.sources import Listed
from callsheet._guard.runner import Raised

CLOCK = ModelPlays((Call("clock"),))
CLOCK_BREAKS = HandlerRaises("clock", OSError)


class Chat:
    def __init__(self, catches=()):
        self.items = []
        self.handlers = {"clock": lambda: "nine"}
        self.catches = catches

    def say(self, text):
        self.items.append({"role": "user", "content": text})
        while calls := calls_in(response := create(self.items, tools=[gallery.CLOCK])):
            self.items += [*response.output, *map(self.run, calls)]

    def run(self, call):
        try:
            return output(call.call_id, self.handlers[call.name]())
        except self.catches:
            return output(call.call_id, "broken")


def play(chat, *steps):
    fuzzed = FuzzedLoop(chat.say, Discovery(), handlers=chat.handlers)
    plan = Plan(
        sources=[Listed([Scenario(steps)])],
        run_trial=fuzzed.run_trial,
        simpler=lambda scenario, cautious: simpler_scenarios(fuzzed.discovery, scenario, cautious),
        profile=settings_for("scenarios", 0),
        effects=(),
        timeout=None,
    )
    return search(plan)


def test_each_question_has_its_own_moves_and_handler_faults():
    chat = Chat(catches=OSError)
    assert play(chat, UserSays("A"), UserSays("B"), CLOCK, CLOCK_BREAKS, UserSays("C"), CLOCK) is None
    sent = [item.get("content", item.get("output")) for item in chat.items if isinstance(item, dict)]
    assert sent == ["A", "B", '"broken"', "C", '"nine"']


def test_a_failing_scenario_stops_there_and_shrinks_around_the_other_steps():
    chat = Chat()
    found = play(chat, UserSays("A"), CLOCK, UserSays("B"), CLOCK, CLOCK, CLOCK_BREAKS, UserSays("C"))
    assert found.bug.summary == "raised OSError: A simulated failure of clock."
    assert found.example.steps == (UserSays("A"), UserSays("B"), CLOCK, CLOCK_BREAKS, UserSays("C"))
    assert isinstance(found.run.app, Raised)
    assert len(found.run.director.steps) == 2  # The answer to A, and the call for B.
    assert chat.handlers["clock"]() == "nine"
