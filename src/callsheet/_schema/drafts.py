"""Older drafts' spellings, in Draft 2020-12's words."""

from callsheet._json import JsonObject

_RENAMED = {"divisibleBy": "multipleOf", "$recursiveRef": "$ref", "$dynamicRef": "$ref"}


def modernise(schema: JsonObject) -> tuple[JsonObject, dict[str, str]]:
    """One subschema's keywords, and the user's spelling of those that were renamed.

    Most tools name no draft, so a spelling is known by its form. No form means two things in two drafts.
    """
    modern = dict(schema)
    spelled: dict[str, str] = {}

    def rename(old: str, new: str) -> None:
        if old in modern and new not in modern:
            modern[new] = modern.pop(old)
            spelled[new] = old

    for old, new in _RENAMED.items():
        rename(old, new)
    if isinstance(modern.get("items"), list):
        rename("items", "prefixItems")
        rename("additionalItems", "items")
    if modern.get("prefixItems") == []:
        del modern["prefixItems"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(modern.get(exclusive), bool):
            is_exclusive = modern.pop(exclusive)
            if is_exclusive:
                rename(bound, exclusive)
    if isinstance(modern.get("dependencies"), dict):
        _split_dependencies(modern, spelled)
    if modern.get("type") == "any":
        del modern["type"]
    _gather_required(modern)
    return modern, spelled


def _split_dependencies(modern: JsonObject, spelled: dict[str, str]) -> None:
    for name, needs in modern.pop("dependencies").items():
        if isinstance(needs, str):
            needs = [needs]
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        known = modern.get(keyword, {})
        if isinstance(known, dict):
            modern[keyword] = known | {name: needs}
            spelled[keyword] = "dependencies"


def _gather_required(modern: JsonObject) -> None:
    """In Draft 3 a property says of itself that it is required."""
    if isinstance(modern.get("required"), bool):
        del modern["required"]
    properties = modern.get("properties")
    required = modern.get("required", [])
    if isinstance(properties, dict) and isinstance(required, list):
        flagged = [name for name, rule in properties.items() if isinstance(rule, dict) and rule.get("required") is True]
        if flagged:
            modern["required"] = required + flagged
