"""The tools of `mcp` and of FastMCP, and a loop that calls a server's tool."""

import json
import unittest.mock

import fastmcp
import pytest
from battery import QUESTION, lookup_order, run, scripted_model
from fastmcp.exceptions import ToolError
from fastmcp.tools import FunctionTool
from loopback import DEAD_URL, serving
from mcp.server import mcpserver
from mcp.server.mcpserver.exceptions import ToolError as McpToolError
from mcp.server.mcpserver.tools import Tool
from openai import AsyncOpenAI
from tool_battery import Address, Speed, ToolBattery, run_source

from callsheet import FuzzFailure, fuzz_conversation, fuzz_handler, fuzz_loop, use_cassette


class TestMcpTools(ToolBattery):
    tool = staticmethod(Tool.from_function)
    context = mcpserver.Context
    given = (Address, Speed)
    validates = True
    messages = (McpToolError("not now"),)

    def test_a_context(self):
        async def report(item: str, ctx: self.context) -> str:
            await ctx.report_progress(1)
            raise LookupError(item)

        tool = self.tool(report)
        with pytest.raises(TypeError, match="only your app can supply") as refusal:
            fuzz_handler(tool)
        with pytest.raises(FuzzFailure, match="raised LookupError"):
            run_source(str(refusal.value).splitlines()[-1].strip(), tool=tool, unittest=unittest, Context=self.context)


class TestFastMcpTools(TestMcpTools):
    tool = staticmethod(FunctionTool.from_function)
    context = fastmcp.Context
    messages = (ToolError("not now"),)


async def output_of(client, call):
    try:
        result = await client.call_tool(call.name, json.loads(call.arguments))
    except Exception as error:
        return f"Error: {error}"
    return result.content[0].text


def start_chat(model):
    """A sound loop, whose tools are those of a server in this process."""
    server = fastmcp.FastMCP("orders", tools=[lookup_order])
    history = []

    async def send(text):
        items = [*history, {"role": "user", "content": text}]
        async with fastmcp.Client(server) as client:
            tools = [
                {"type": "function", "name": tool.name, "parameters": tool.input_schema, "strict": False}
                for tool in await client.list_tools()
            ]
            for _ in range(10):
                response = await model.responses.create(model="gpt-5", input=items, tools=tools)
                if response.status != "completed":
                    return "The answer was cut short."
                items += response.output
                calls = [item for item in response.output if item.type == "function_call"]
                if not calls:
                    history[:] = items
                    return response.output_text
                for call in calls:
                    output = await output_of(client, call)
                    items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
                history[:] = items  # Only once each call has its output, since the user may stop a message.
        return "That took too many steps."

    return send


def test_a_loop_that_calls_a_servers_tool(tmp_path, caplog):
    caplog.set_level("CRITICAL", logger="fastmcp")  # It is slow to draw the traceback of each played error.
    offline = AsyncOpenAI(base_url=DEAD_URL)  # One for all trials, since a client is slow to make.
    with serving(scripted_model()) as server, use_cassette(tmp_path / "cassette.json", "record"):
        run(lambda: start_chat(AsyncOpenAI(base_url=server.url))(QUESTION))
    with use_cassette(tmp_path / "cassette.json") as replay:
        assert "shipped" in run(lambda: start_chat(offline)(QUESTION))
    assert "shipped" in replay.history.calls[0].output

    assert fuzz_loop(lambda: start_chat(offline)(QUESTION), max_rounds=1, max_examples=0).calls["lookup_order"] > 0
    assert fuzz_conversation(lambda: start_chat(offline), max_rounds=1, max_examples=0).calls["lookup_order"] > 0
