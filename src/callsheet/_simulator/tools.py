"""The tools that a simulated model can call, and the arguments that it can give them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, lru_cache
from json import loads

from hypothesis.strategies import SearchStrategy

from callsheet._json import Json, JsonObject, compact, encoded, list_at, object_at, text_at
from callsheet._rules.tools.strict import as_served, is_strict
from callsheet._schema.generator import Generator
from callsheet._schema.patterns.rust import from_rust
from callsheet._schema.steering import Values
from callsheet._schema.tools import ToolSpec
from callsheet._simulator.parts import Call, HandlerFault
from callsheet._wire.kinds import CallKind
from callsheet._wire.tools import Tool

LoopValues = Mapping[str, Values]
"""Strategies by tool, then by argument. A custom tool's one argument is `input`."""


@lru_cache(maxsize=256)
def generator_of(schema: str) -> Generator:
    """The schema comes as JSON text, so that it can be the cache's key."""
    return Generator.of_schema(loads(schema))


@lru_cache(maxsize=1024)
def _unsteered(name: str, schema: str) -> Generator:
    return Generator.of_tool(ToolSpec(name, loads(schema)))


def served_parameters(function: JsonObject) -> Json:
    """The schema that the model is held to. With `strict` left out, the server makes it strict if it can."""
    parameters = function.get("parameters")
    if function.get("strict") is None and is_strict(function):
        return as_served(parameters)
    return parameters


def _schema_of_input(grammar: Json) -> JsonObject:
    """A custom tool takes text. To the generator, that is one argument named `input`."""
    text: JsonObject = {"type": "string"}
    if text_at(grammar, "syntax") == "regex":
        pattern = from_rust(text_at(grammar, "definition") or "")
        text["pattern"] = f"^(?:{pattern})$"
    return {"properties": {"input": text}, "required": ["input"]}


def _opened(schema: JsonObject, names: Collection[str]) -> JsonObject:
    """A built-in tool's schema, in which the arguments that the user has chosen values for may hold anything."""
    if "anyOf" in schema:
        return {"anyOf": [_opened(branch, names) for branch in schema["anyOf"]]}
    properties = schema.get("properties", {})
    return schema | {"properties": {name: {} if name in names else each for name, each in properties.items()}}


@dataclass(eq=False)
class PlayableTool:
    """A tool whose calls the app answers."""

    name: str
    namespace: str | None
    declared: Tool
    kind: CallKind
    values: Values | None = None
    ends_runs: bool = False
    """Whether the app has been seen to stop at it."""
    changes_tools: bool = False
    """Whether the app has been seen to withdraw tools after it, as at a handoff."""
    handler_faults: frozenset[HandlerFault] = frozenset()
    """Those that can befall its handler. There are none until a fuzzer watches that."""
    telling_calls: Sequence[Call] = ()
    """Two whose values can be told apart wherever they arrive. A fuzzer fills them in."""

    @property
    def leaves_the_stage(self) -> bool:
        return self.ends_runs or self.changes_tools

    @property
    def definition(self) -> JsonObject:
        return self.declared.definition

    @property
    def is_custom(self) -> bool:
        return self.kind.takes_text

    @property
    def may_be_malformed(self) -> bool:
        return not self.is_custom and not self.kind.is_built_in and not is_strict(self.definition)

    @cached_property
    def argument_names(self) -> frozenset[str]:
        return frozenset(object_at(object_at(self.definition, "parameters"), "properties"))

    @cached_property
    def serves_programs(self) -> bool:
        return self.kind.has_call_id and "programmatic" in list_at(self.definition, "allowed_callers")

    @cached_property
    def serves_only_programs(self) -> bool:
        return self.serves_programs and "direct" not in self.definition["allowed_callers"]

    def may_be_chosen(self, exclude: Collection[str]) -> bool:
        """Whether a fuzzer may call it of its own accord."""
        return self.can_generate and not self.is_named_in(exclude)

    def is_named_in(self, names: Collection[str]) -> bool:
        """An MCP server's label stands for all of its tools."""
        return self.name in names or (self.kind.takes_any_name and self.namespace in names)

    @property
    def is_made_up(self) -> bool:
        """Whether its arguments are our guess, since only its real server has its schema."""
        return self.kind.takes_any_name and not self.values

    def is_meant_by(self, reference: Json) -> bool:
        if self.kind.takes_any_name and text_at(reference, "name") not in (None, self.name):
            return False
        return self.declared.is_meant_by(reference)

    @property
    def can_generate(self) -> bool:
        """Not for a Lark grammar, unless `values` supplies the input."""
        return bool(self.values) or text_at(self.definition.get("format"), "syntax") != "lark"

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self._schema(), text_at(self.definition, "description") or "")

    def _schema(self) -> Json:
        if self.is_custom:
            return _schema_of_input(self.definition.get("format"))
        schema = self.kind.schema(self.definition)
        if not self.kind.is_built_in:
            return served_parameters(self.definition) or schema
        if self.values and self.kind.takes_any_name:
            # Only the user knows which arguments this tool has.
            return {"properties": {name: {} for name in self.values}, "required": list(self.values)}
        return _opened(schema, self.values) if self.values else schema

    @cached_property
    def generator(self) -> Generator:
        if self.values:
            return Generator.of_tool(self.spec, self.values)
        return _unsteered(self.name, compact(self.spec.schema))

    def arguments_of(self, call: Call) -> JsonObject | None:
        """None where they are malformed."""
        if isinstance(call.arguments, str):
            return {"input": call.arguments} if self.is_custom else None
        return dict(call.arguments)

    def call(self, arguments: JsonObject) -> Call:
        return Call(self.name, arguments["input"] if self.is_custom else arguments, namespace=self.namespace)

    def accepts(self, call: Call) -> bool:
        """Whether a model could make this call. Raw text is a custom tool's input, or else malformed arguments."""
        if isinstance(call.arguments, str):
            return self.is_custom or self.may_be_malformed
        return not self.is_custom and self.generator.accepts(dict(call.arguments))

    @cached_property
    def typical(self) -> Call:
        return self.call(self.generator.typical())

    @cached_property
    def boundaries(self) -> list[Call]:
        return [self.call(arguments) for arguments in self.generator.boundaries()]

    @cached_property
    def untypical(self) -> Call:
        """A call with other arguments than the typical ones, if the tool has any."""
        return next((call for call in self.boundaries if call != self.typical), self.typical)

    def awkward(self) -> list[Call]:
        return [self.call(arguments) for arguments in self.generator.awkward()]

    def strategy(self) -> SearchStrategy[Call]:
        return self.generator.strategy().map(self.call)

    def simpler(self, call: Call, *, cautious: bool) -> Iterator[Call]:
        arguments = self.arguments_of(call)
        if arguments is not None:
            yield from map(self.call, self.generator.simpler(arguments, cautious=cautious))

    def malformed(self) -> list[Call]:
        """Invalid JSON, nothing at all, and JSON that is off the schema."""
        valid = self.typical.text()
        arguments: JsonObject = loads(valid)
        with_an_extra = arguments | {"unexpected": 1}
        all_null = dict.fromkeys(arguments)
        all_lists: JsonObject = {name: [[]] for name in arguments}

        texts = [valid[:-1], ""]
        for spoilt in ({}, with_an_extra, all_null, all_lists):
            if not self.generator.accepts(spoilt):
                texts.append(compact(spoilt))
        return [Call(self.name, text, namespace=self.namespace) for text in dict.fromkeys(texts)]


@dataclass
class Toolbox:
    """Gives one `PlayableTool` for each distinct tool, so that its generator is built once."""

    values: LoopValues = field(default_factory=dict)
    _known: dict[tuple[str | None, bytes], list[PlayableTool]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.values, Mapping) or not all(isinstance(each, Mapping) for each in self.values.values()):
            raise TypeError("for a loop, values is keyed by tool, then by argument: {'lookup': {'id': st.just('A')}}")

    @property
    def known(self) -> list[PlayableTool]:
        return [tool for tools in self._known.values() for tool in tools]

    def playable(self, tools: Iterable[Tool]) -> list[PlayableTool]:
        """The app's own come first, so that a function named like a built-in tool keeps its name in scripts."""
        playable = [each for tool in tools for each in self._playable(tool)]
        return sorted(playable, key=lambda tool: tool.kind.is_built_in)

    def _playable(self, tool: Tool) -> list[PlayableTool]:
        kind = tool.call_kind
        if kind is None:
            return []
        # An app may put the time or other news in a description, and that doesn't make it another tool.
        key = (tool.namespace, encoded(tool.definition | {"description": None}))
        if key not in self._known:
            namespace = tool.namespace or kind.namespace(tool.definition)
            names = kind.names(tool.definition)
            self._known[key] = [PlayableTool(name, namespace, tool, kind, self.values.get(name)) for name in names]
        return self._known[key]

    def check_names(self, exclude: Collection[str] = ()) -> None:
        """Raises `ValueError` for a name in `values` that is no tool's, or a likely typo in `exclude`."""
        names = sorted({tool.name for tool in self.known})
        strangers = self.values.keys() - names
        if strangers:
            raise ValueError(f"values names {min(strangers)!r}, but the tools are {names}")
        if typo := typo_among(exclude, "exclude", self.known):
            raise typo


def typo_among(given: Collection[str], argument: str, tools: Collection[PlayableTool]) -> ValueError | None:
    """A tool may simply never have been on offer, so an unknown name alone is no error."""
    names = {tool.name for tool in tools}
    namespaces = {tool.namespace for tool in tools if tool.kind.takes_any_name}
    for name in sorted(set(given).difference(names, namespaces)):
        close = get_close_matches(name, names.difference(given), 1, cutoff=0.75)
        if close:
            return ValueError(f"{argument} names {name!r}, which the app never offered. Did you mean {close[0]!r}?")
    return None
