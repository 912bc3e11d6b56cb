"""Pydantic AI."""

from battery import QUESTION, Battery, lookup_order
from loopback import DEAD_URL
from pydantic import BaseModel
from pydantic_ai import Agent, Tool
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from callsheet import fuzz_loop


class Status(BaseModel):
    status: str


def agent_at(url, handler, **options):
    model = OpenAIResponsesModel("gpt-5.5", provider=OpenAIProvider(base_url=url))
    return Agent(model, tools=[handler], **options)


def awaited(url, handler):
    agent = agent_at(url, handler)

    async def app():
        return (await agent.run(QUESTION)).output

    return app


def blocking(url, handler):
    agent = agent_at(url, handler)
    return lambda: agent.run_sync(QUESTION).output


def streamed(url, handler):
    agent = agent_at(url, handler)

    async def app():
        async with agent.run_stream(QUESTION) as result:
            return await result.get_output()

    return app


def structured(url, handler):
    agent = agent_at(url, handler, output_type=Status)

    async def app():
        return (await agent.run(QUESTION)).output

    return app


def with_a_history(url, handler):
    agent = agent_at(url, handler)

    def start():
        history = []

        async def send(text):
            result = await agent.run(text, message_history=history)
            history.extend(result.new_messages())
            return result.output

        return send

    return start


class TestPydanticAi(Battery):
    page = "pydantic-ai.md"
    forms = {"async": awaited, "sync": blocking, "streamed": streamed, "structured": structured}
    chats = {"history": with_a_history}
    findings = {("loop", "streamed"): ["unanswered-call"], ("faults", "streamed"): ["unanswered-call"]}
    hides_errors = False
    tool = Tool

    def test_loop(self, form):
        """Only some random runs have an empty message after reasoning. That finding has its own test on the page."""
        app = self.forms[form](DEAD_URL, lookup_order)
        self.check("loop", form, lambda: fuzz_loop(app, allow=["unpaired-reasoning"], max_examples=5))
