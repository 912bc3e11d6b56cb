"""`fuzz_handler(tool)` for each framework's tools."""

import asyncio
import contextlib
import importlib.util
import json
import time
from datetime import date
from enum import Enum
from types import SimpleNamespace
from typing import Annotated

import pytest
from hypothesis import find
from pasting import advised_call, paste, regression_test
from pydantic import AfterValidator, BaseModel

from callsheet import FuzzFailure, UnsupportedSchema, afuzz_handler, boundaries, from_tool, fuzz_handler, scripts

pytestmark = pytest.mark.slow
need = pytest.importorskip


def mcp_server_module():
    need("mcp")
    return "mcp.server.mcpserver" if importlib.util.find_spec("mcp.server.mcpserver") else "mcp.server.fastmcp"


def mcp_tool(function):
    return need(f"{mcp_server_module()}.tools").Tool.from_function(function)


def toolset_tool(function):
    ai = need("pydantic_ai")
    context = ai.RunContext(deps=None, model=need("pydantic_ai.models.test").TestModel(), usage=ai.RunUsage())
    toolset = ai.CombinedToolset([ai.FunctionToolset([function])])
    return asyncio.run(toolset.get_tools(context))[function.__name__]


MAKERS = {
    "agents": lambda function: need("agents").function_tool(function),
    "pydantic_ai": lambda function: need("pydantic_ai").Tool(function),
    "pydantic_ai toolset": toolset_tool,
    "langchain": lambda function: need("langchain_core.tools").tool(function, description="A tool."),
    "mcp": mcp_tool,
    "fastmcp": lambda function: need("fastmcp.tools").FunctionTool.from_function(function),
}
every_framework = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


class Room(Enum):
    SINGLE = "single"
    DOUBLE = "double"


class Guest(BaseModel):
    born: date


def split(guest: Guest, room: Room, people: int) -> int:
    return (guest.born.year + len(room.name)) // people


async def split_later(guest: Guest, room: Room, people: int) -> int:
    await asyncio.sleep(0)
    return split(guest, room, people)


@every_framework
def test_a_sound_tool_passes(make):
    def describe(guest: Guest, room: Room, day: date) -> dict:
        return {"age": day.year - guest.born.year, "room": room.name, "day": day}

    results = []
    fuzz_handler(make(describe), invariant=lambda _, result: results.append(result), max_examples=5)
    assert {result["room"] for result in results} == {"SINGLE", "DOUBLE"}


@every_framework
@pytest.mark.parametrize("function", [split, split_later])
def test_a_crash_is_seen_and_can_be_pasted(make, function):
    with pytest.raises(FuzzFailure, match=f"{function.__name__} raised ZeroDivisionError") as caught:
        fuzz_handler(make(function))
    assert "guest=Guest(born=date.fromisoformat(" in regression_test(caught.value)
    with pytest.raises(ZeroDivisionError):
        paste(caught.value)


@every_framework
def test_the_regression_test_gets_at_a_decorated_function(make):
    @make
    def share(people: int) -> int:
        return 1 // people

    with pytest.raises(FuzzFailure) as caught:
        fuzz_handler(share)
    with pytest.raises(ZeroDivisionError):
        paste(caught.value)


@every_framework
def test_in_an_async_test_a_sync_function_may_still_start_a_loop(make):
    def share(people: int) -> int:
        return asyncio.run(split_later(Guest(born=date.min), Room.SINGLE, people))

    for tool in (make(share), make(split_later)):
        with pytest.raises(FuzzFailure, match="ZeroDivisionError"):
            asyncio.run(afuzz_handler(tool))


@every_framework
def test_what_validation_turns_down_is_no_crash_unless_it_is_all(make):
    def even(number):
        if number % 2:
            raise ValueError("odd")
        return number

    def never(number):
        raise ValueError("no")

    def checked_by(validator):
        class Order(BaseModel):
            number: Annotated[int, AfterValidator(validator)]

        def order(order: Order, gift: bool) -> int:
            return [1][order.number % 2]

        return make(order)

    fuzz_handler(checked_by(even), max_examples=20)
    with pytest.raises(FuzzFailure, match="order was never called"):
        fuzz_handler(checked_by(never), max_examples=0)
    with pytest.raises(FuzzFailure, match="order raised ZeroDivisionError"):
        fuzz_handler(checked_by(lambda number: 1 // number), max_examples=0)


@every_framework
def test_a_validation_error_of_the_functions_own_is_a_crash(make):
    def register(born: str) -> int:
        return Guest(born=born).born.year

    with pytest.raises(FuzzFailure, match=r"register raised .*ValidationError"):
        fuzz_handler(make(register))


@every_framework
def test_the_strategies_take_it(make):
    def pick(room: Room, paid: bool) -> None: ...

    tool = make(pick)
    assert {arguments["room"] for arguments in boundaries(tool)} == {"single", "double"}
    assert find(from_tool(tool), bool) == {"room": "single", "paid": False}
    assert "pick" in repr(find(scripts([tool]), lambda script: "Call" in repr(script)))


def test_a_timeout_interrupts_a_sync_function():
    woke = []

    def wait() -> None:
        time.sleep(5)
        woke.append(True)

    with pytest.raises(FuzzFailure, match="outlasted the timeout") as caught:
        fuzz_handler(MAKERS["agents"](wait), timeout=0.3)
    assert caught.value.__cause__.__traceback__.tb_frame.f_code is wait.__code__
    assert not woke


@pytest.mark.parametrize(
    ("framework", "module", "name"),
    [
        ("pydantic_ai", "pydantic_ai", "ModelRetry"),
        ("mcp", "mcp.server.mcpserver.exceptions", "ToolError"),
        ("fastmcp", "fastmcp.exceptions", "ToolError"),
    ],
)
def test_an_error_that_is_meant_for_the_model_is_no_crash(framework, module, name):
    error = getattr(need(module), name)

    def refuse(people: int) -> int:
        raise error("try again")

    fuzz_handler(MAKERS[framework](refuse), max_examples=0)
    fuzz_handler(refuse, max_examples=0)
    with pytest.raises(FuzzFailure, match=name):
        fuzz_handler(MAKERS["agents"](refuse))


@pytest.mark.parametrize(
    ("framework", "result", "passes"),
    [
        ("agents", object(), True),
        ("agents", "\ud800", False),
        ("langchain", object(), True),
        ("pydantic_ai", {date.min}, True),
        ("pydantic_ai", object(), False),
        ("mcp", [1], True),
        ("mcp", None, False),
        ("fastmcp", [1], True),
        ("fastmcp", None, False),
    ],
    ids=lambda value: type(value).__name__ if not isinstance(value, str) else ascii(value),
)
def test_a_result_is_judged_as_its_framework_sends_it(framework, result, passes):
    def answer(ready: bool) -> list[int]:
        return result

    tool = MAKERS[framework](answer)
    if passes:
        fuzz_handler(tool, max_examples=0)
        return
    with pytest.raises(FuzzFailure, match="can't be sent") as caught:
        fuzz_handler(tool, max_examples=0)
    with pytest.raises(FuzzFailure, match="can't be sent"):
        paste(caught.value)
    fuzz_handler(tool, encode=repr, max_examples=0)


def refusal_of(tool):
    with pytest.raises(TypeError, match="only your app can supply") as caught:
        fuzz_handler(tool)
    return caught.value


def check_advice_finds_the_bug(tool, **names):
    with pytest.raises(FuzzFailure, match="ZeroDivisionError"):
        advised_call(refusal_of(tool), tool=tool, **names)


def test_agents_context():
    agents = need("agents")

    @agents.function_tool
    def share(wrapper: agents.RunContextWrapper[int], room: Room, people: int) -> int:
        return len(room.name) * wrapper.context // people

    assert "'wrapper'" in str(refusal_of(share))
    check_advice_finds_the_bug(share, RunContextWrapper=agents.RunContextWrapper, your_context=9)


def test_agents_tool_that_is_written_by_hand_converts_nothing():
    agents = need("agents")

    def by_hand(invoke):
        return agents.FunctionTool("share", "", MAKERS["agents"](split).params_json_schema, invoke)

    async def invoke(context, text):
        return context.tool_name + json.loads(text)["room"]

    async def invoke_with_context(context, text):
        return context.context // json.loads(text)["people"]

    fuzz_handler(by_hand(invoke), invariant=lambda arguments, result: result == "share" + arguments["room"])
    check_advice_finds_the_bug(by_hand(invoke_with_context), RunContextWrapper=agents.RunContextWrapper, your_context=9)


def test_agents_output_type():
    def greet(known: bool):
        return {"born": "2000-01-01" if known else "unknown"}

    with pytest.raises(FuzzFailure, match="can't be sent") as caught:
        fuzz_handler(need("agents").function_tool(greet, output_type=Guest))
    assert caught.value.example == {"known": False}


def test_an_agent_is_no_tool_and_carries_no_function():
    agent = need("agents").Agent(name="helper")
    with pytest.raises(UnsupportedSchema, match=r"each of agent\.tools"):
        fuzz_handler(agent)
    with pytest.raises(TypeError, match="carries no function"):
        fuzz_handler(agent.as_tool("helper", "Helps."))


def run_context_names():
    ai = need("pydantic_ai")
    model = need("pydantic_ai.models.test").TestModel
    return {"RunContext": ai.RunContext, "TestModel": model, "RunUsage": ai.RunUsage, "Tool": ai.Tool, "your_deps": 9}


def test_pydantic_ai_context():
    ai = need("pydantic_ai")
    agent = ai.Agent(deps_type=int)

    @agent.tool
    def share(ctx: ai.RunContext[int], room: Room, people: int) -> int:
        if room is Room.SINGLE:
            raise ai.ModelRetry("Take a double.")
        return ctx.deps // people

    [tool] = [tool for toolset in agent.toolsets for tool in toolset.tools.values()]
    check_advice_finds_the_bug(tool, **run_context_names())
    check_advice_finds_the_bug(share, share=share, **run_context_names())


def test_pydantic_ai_args_validator():
    ai = need("pydantic_ai")

    def some_people(ctx, guest, room, people):
        if not people:
            raise ai.ModelRetry("Nobody?")

    def few_people(ctx, guest, room, people):
        if people > ctx.deps:
            raise ai.ModelRetry("Too many.")

    fuzz_handler(ai.Tool(split, args_validator=some_people), max_examples=0)
    check_advice_finds_the_bug(ai.Tool(split, args_validator=few_people), **run_context_names())


def test_pydantic_ai_converts_nothing_for_a_tool_from_a_schema():
    def weekday(day: date):
        return day.weekday()

    schema = {"type": "object", "properties": {"day": {"type": "string", "format": "date"}}, "required": ["day"]}
    with pytest.raises(FuzzFailure, match="'str' object has no attribute 'weekday'"):
        fuzz_handler(need("pydantic_ai").Tool.from_schema(weekday, "weekday", "", schema))


def test_langchain_subclass_converts_only_with_a_schema():
    class Weekday(need("langchain_core.tools").BaseTool):
        name: str = "weekday"
        description: str = "The day of the week."

        def _run(self, born: date, run_manager=None):
            assert run_manager.on_text("working") is None
            return born.weekday()

    fuzz_handler(Weekday(args_schema=Guest), max_examples=0)
    with pytest.raises(FuzzFailure, match="'str' object has no attribute 'weekday'") as caught:
        fuzz_handler(Weekday())
    with pytest.raises((AttributeError, FuzzFailure), match="'str' object has no attribute 'weekday'"):
        paste(caught.value)


def test_langchain_subclass_that_is_only_async():
    class Share(need("langchain_core.tools").BaseTool):
        name: str = "share"
        description: str = "Shares."

        def _run(self, people: int):
            raise NotImplementedError("async only")

        async def _arun(self, people: int, run_manager=None):
            await run_manager.on_text("working")
            return 1 // people

    with pytest.raises(FuzzFailure, match="ZeroDivisionError"):
        fuzz_handler(Share())


def test_langchain_tool_exception_is_a_crash_unless_it_is_handled():
    tools = need("langchain_core.tools")

    def refuse(text: str):
        raise tools.ToolException("no")

    fuzz_handler(tools.Tool("refuse", refuse, "Refuses.", handle_tool_error=True), max_examples=0)
    with pytest.raises(FuzzFailure, match="ToolException"):
        fuzz_handler(tools.Tool("refuse", refuse, "Refuses."))


def test_langchain_injected_arguments_and_config():
    tools = need("langchain_core.tools")

    @tools.tool(description="Shares.")
    def share(
        people: int, total: Annotated[int, tools.InjectedToolArg], call: Annotated[str, tools.InjectedToolCallId]
    ) -> int:
        return total // people

    @tools.tool(description="Shares.")
    def configured(people: int, config: need("langchain_core.runnables").RunnableConfig) -> int:
        return config["configurable"]["total"] // people

    check_advice_finds_the_bug(share, your_total=9)
    check_advice_finds_the_bug(configured, your_values={"total": 9})


def test_what_the_app_injects_is_not_printed():
    tools = need("langchain_core.tools")
    secrets = SimpleNamespace(key="hunter" + "2")

    @tools.tool(description="Shares.")
    def share(people: int, key: Annotated[str, tools.InjectedToolArg]) -> int:
        return len(key) // people

    with pytest.raises(FuzzFailure) as caught:
        fuzz_handler(share.bind(key=secrets.key))
    assert secrets.key not in str(caught.value)
    with pytest.raises(FuzzFailure, match="ZeroDivisionError"):
        paste(caught.value)


@pytest.mark.parametrize(("framework", "module"), [("mcp", "mcp.server.mcpserver"), ("fastmcp", "fastmcp")])
def test_mcp_context(framework, module):
    context_class = need(module).Context

    async def share(room: Room, people: int, ctx: context_class) -> int:
        await ctx.report_progress(1)
        return len(room.name) // people

    check_advice_finds_the_bug(MAKERS[framework](share), Context=context_class)
    check_advice_finds_the_bug(share, share=share, Context=context_class)


def test_mcp_resolved_argument():
    resolved = need("mcp.server.mcpserver.resolve").Resolve(lambda: 9)

    def share(people: int, total: Annotated[int, resolved]) -> int:
        return total // people

    check_advice_finds_the_bug(mcp_tool(share), your_total=9)


def test_fastmcp_dependencies_are_open_while_the_function_runs():
    server = need("fastmcp").FastMCP()
    open_now = []

    @contextlib.contextmanager
    def connection():
        open_now.append(9)
        try:
            yield open_now
        finally:
            open_now.pop()

    opened = need("fastmcp.dependencies").Depends(connection)

    @server.tool(name="divide")
    def share(people: int, database: list = opened) -> int:
        [total] = database
        return total // people

    assert boundaries(share)[0] == {"people": 0}
    for tool in (share, *asyncio.run(server.list_tools())):
        with pytest.raises(FuzzFailure, match="divide raised ZeroDivisionError"):
            fuzz_handler(tool)
    assert open_now == []


def test_fastmcp_get_context(monkeypatch):
    fastmcp = need("fastmcp")
    monkeypatch.setitem(globals(), "get_context", need("fastmcp.server.dependencies").get_context)

    async def share(people: int) -> int:
        await get_context().info("sharing")  # noqa: F821
        return 1 // people

    tool = MAKERS["fastmcp"](share)
    advised_call(refusal_of(tool), monkeypatch=monkeypatch, Context=fastmcp.Context)
    with pytest.raises(FuzzFailure, match="ZeroDivisionError"):
        fuzz_handler(tool)
