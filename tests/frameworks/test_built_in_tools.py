"""The Agents SDK's built-in tools and structured answers under `fuzz_loop`. Every executor is a fake."""

import os
from typing import Literal

import pydantic
import pytest
from agent_runs import running
from loopback import DEAD_URL, KEY
from openai import AsyncOpenAI

from callsheet import fuzz_loop

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
agents = pytest.importorskip("agents", reason="needs the `frameworks` extra")

pytestmark = pytest.mark.slow

ONE_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


def agent(**options):
    model = agents.OpenAIResponsesModel("gpt-5.5", AsyncOpenAI(base_url=DEAD_URL, api_key=KEY))
    return agents.Agent(name="helper", model=model, **options)


def fuzz(app, **options):
    fuzz_loop(app, max_examples=0, max_rounds=1, **options)


def noting_tool(name, ran, **options):
    def handler() -> str:
        ran.add(name)
        return "{}"

    return agents.function_tool(handler, name_override=name, **options)


def test_the_shell_gets_single_commands_and_batches():
    counts = set()

    def execute(request):
        counts.add(len(request.data.action.commands))
        return "hello"

    fuzz(running(agent(tools=[agents.ShellTool(executor=execute)]), stream=True))
    assert {1, 3} <= counts


def test_the_editor_gets_each_operation():
    operations = set()

    class Editor:
        def create_file(self, operation):
            operations.add(operation.type)

        update_file = delete_file = create_file

    fuzz(running(agent(tools=[agents.ApplyPatchTool(Editor())]), stream=True))
    assert operations == {"create_file", "update_file", "delete_file"}


def test_the_computer_gets_safety_checks_and_only_harmless_actions():
    seen = set()

    def noting(name, result=None):
        def note(*args, **kwargs):
            seen.add(name)
            return result

        return note

    class Screen(agents.Computer):
        screenshot = noting("screenshot", ONE_PIXEL)
        wait = noting("wait")
        move = noting("move")
        click = double_click = drag = keypress = scroll = type = noting("harmful")

    fuzz(running(agent(tools=[agents.ComputerTool(Screen(), on_safety_check=noting("check", True))])))
    assert seen == {"screenshot", "wait", "move", "check"}


def test_an_mcp_server_asks_for_approval_only_where_it_must():
    asked = set()

    def decide(request):
        asked.add(request.data.name)
        return {"approve": request.data.name == "refund"}

    server = {
        "type": "mcp",
        "server_label": "shop",
        "server_url": DEAD_URL,
        "allowed_tools": ["refund", "erase", "search"],
        "require_approval": {"never": {"tool_names": ["search"]}},
    }
    fuzz(running(agent(tools=[agents.HostedMCPTool(server, on_approval_request=decide)])))
    assert asked == {"refund", "erase"}


def test_a_tool_search_loads_deferred_and_namespaced_tools():
    ran = set()
    found = set()
    refund = noting_tool("refund", ran, defer_loading=True)
    billing = agents.tool_namespace(name="billing", description="Payments.", tools=[refund])
    helper = agent(tools=[agents.ToolSearchTool(), noting_tool("lookup", ran, defer_loading=True), *billing])

    async def app():
        for item in (await agents.Runner.run(helper, "Help me.")).to_input_list():
            if item.get("type") == "tool_search_output":
                found.update(tool["name"] for tool in item["tools"])

    fuzz(app)
    assert found == {"lookup", "billing"}
    assert ran == {"lookup", "refund"}


def test_a_guardrail_gets_both_verdicts_and_the_tools_behind_it_run():
    ran = set()
    verdicts = set()

    class Verdict(pydantic.BaseModel):
        is_abuse: bool

    judge = agent(output_type=Verdict)

    @agents.input_guardrail(run_in_parallel=False)
    async def screen(context, agent, question):
        is_abuse = (await agents.Runner.run(judge, question)).final_output.is_abuse
        verdicts.add(is_abuse)
        return agents.GuardrailFunctionOutput(output_info=None, tripwire_triggered=is_abuse)

    guarded = agent(tools=[noting_tool("lookup", ran)], input_guardrails=[screen])
    fuzz(running(guarded))
    assert verdicts == {True, False}
    assert ran == {"lookup"}


def test_a_router_leads_to_the_tools_of_each_path():
    ran = set()

    class Route(pydantic.BaseModel):
        desk: Literal["none", "lookup", "refund"]

    route = running(agent(output_type=Route))
    desks = {name: running(agent(tools=[noting_tool(name, ran)])) for name in ("lookup", "refund")}

    async def app():
        desk = (await route()).desk
        return None if desk == "none" else await desks[desk]()

    fuzz(app)
    assert ran == {"lookup", "refund"}
