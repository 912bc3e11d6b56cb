"""A second opinion on validity, from a validator that the product does not use."""

import json
from fractions import Fraction

import regress
from hypothesis import HealthCheck, Phase, given, seed, settings
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators


def ecma_finds(pattern, text):
    try:
        return regress.Regex(pattern, "u").find(text) is not None
    except regress.RegressError:
        return regress.Regex(pattern).find(text) is not None


def _pattern(validator, pattern, instance, schema):
    if isinstance(instance, str) and not ecma_finds(pattern, instance):
        yield ValidationError("pattern")


def _multiple_of(validator, step, instance, schema):
    if type(instance) in (int, float) and (Fraction(repr(instance)) / Fraction(repr(step))).denominator != 1:
        yield ValidationError("multipleOf")


_Validator = validators.extend(Draft202012Validator, {"pattern": _pattern, "multipleOf": _multiple_of})
_FORMATS = FormatChecker(["date", "date-time", "email", "ipv4", "ipv6", "uuid"])


def fits(schema, value):
    survives = json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode()) == value
    if isinstance(schema, dict):
        schema = {keyword: rule for keyword, rule in schema.items() if keyword != "$schema"}
    return survives and _Validator(schema, format_checker=_FORMATS).is_valid(value)


def sample(strategy, count=30, seed_value=0):
    """Some values of a strategy, with every health check on but the one that a busy machine trips."""
    drawn = []

    @seed(seed_value)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(strategy)
    def collect(value):
        drawn.append(value)

    collect()
    return drawn


def record(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
