"""A typed function as a tool: Pydantic makes a schema of its signature, and converts arguments to its types."""

import json
import warnings
from collections.abc import Callable
from importlib import import_module
from inspect import Parameter, Signature
from typing import Annotated, Any

from callsheet._errors import UnsupportedSchema
from callsheet._json import JsonObject
from callsheet._schema.signatures import disguise, framework_that_fills, name_of_function, open_signature
from callsheet._schema.typed_dicts import readable_by_pydantic
from callsheet._text import plain


class TypedFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
        __tracebackhide__ = True
        self._function = function
        parameters = open_signature(function).parameters.values()
        self._parameters = [parameter for parameter in parameters if framework_that_fills(parameter) is None]
        for parameter in self._parameters:
            self._check(parameter)
        self._adapter, self.schema = self._read(self._parameters)

    def convert(self, arguments: JsonObject) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments of the call. It raises Pydantic's `ValidationError`."""
        keywords = self._adapter.validate_json(json.dumps(arguments))
        positional = []
        for parameter in self._parameters:
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(keywords.pop(parameter.name))
        return tuple(positional), keywords

    def _check(self, parameter: Parameter) -> None:
        """Pydantic's own error would not say which parameter is at fault."""
        __tracebackhide__ = True
        name = name_of_function(self._function)
        start = plain(f"The parameter {parameter.name!r} of {name}")
        otherwise = "Or pass the tool's definition, and this function as its handler."
        bind = plain(f"If the model doesn't send it, bind it: functools.partial({name}, {parameter.name}=...).")
        if parameter.kind is Parameter.POSITIONAL_ONLY:
            bind = plain(f"If the model doesn't send it, bind it: functools.partial({name}, ...).")

        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise UnsupportedSchema(f"{start} takes any number of arguments. Give each its own name. {otherwise}")
        if parameter.annotation is Parameter.empty:
            raise UnsupportedSchema(f"{start} has no annotation. Give it one. {bind} {otherwise}")
        if isinstance(parameter.annotation, str):
            problem = f"has the annotation {parameter.annotation!r}, which can't be evaluated at run time"
            raise UnsupportedSchema(f"{start} {problem}. Import what it names. {bind}")
        try:
            self._read([parameter])
        except (TypeError, NameError, RuntimeError) as error:  # Pydantic's errors derive from these.
            reason = plain(str(error).partition("\n")[0].partition(". ")[0].rstrip("."))
            raise UnsupportedSchema(f"{start} has a type that no JSON Schema describes ({reason}). {bind}") from None

    def _read(self, parameters: list[Parameter]) -> tuple[Any, JsonObject]:
        """A Pydantic adapter that gives the converted arguments by name, and its schema."""

        def collect(**keywords: Any) -> dict[str, Any]:
            return keywords

        named = [
            parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=_for_pydantic(parameter.annotation))
            for parameter in parameters
        ]
        disguise(collect, self._function, Signature(named))
        pydantic = import_module("pydantic")
        if not hasattr(pydantic, "TypeAdapter"):
            raise UnsupportedSchema("A typed function can be a tool only with Pydantic 2. Pass the tool's definition.")
        adapter = pydantic.TypeAdapter(collect)
        with warnings.catch_warnings():
            # A default that is no JSON is left out of the schema, which does no harm.
            warnings.simplefilter("ignore", pydantic.json_schema.PydanticJsonSchemaWarning)
            return adapter, adapter.json_schema()


def _for_pydantic(annotation: Any) -> Any:
    """Several frameworks read the text in `Annotated[str, "A city"]` as a description, which Pydantic doesn't."""
    annotation = readable_by_pydantic(annotation)
    for mark in getattr(annotation, "__metadata__", ()):
        if isinstance(mark, str):
            return Annotated[annotation, import_module("pydantic").Field(description=mark)]
    return annotation
