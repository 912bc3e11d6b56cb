"""Seeded random schemas and patterns, built from a small vocabulary so that their keywords collide."""

NAMES = ["a", "b", "c"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
SCALARS = [None, True, False, 0, 1, 2, -1, 3, 6, 0.5, 2.5, -1.5, "", "a", "b", "ab", "abc", "1", "b1"]
POOL = [
    *SCALARS,
    *([], [0], ["a"], [0, 0], [0, 1], [None, "a"], [1, 2, 3], [[]], [{}]),
    *({name: value} for name in NAMES for value in (None, 0, "a")),
    *({}, {"a": 0, "b": 0}, {"a": "a", "b": 1, "c": None}, {"z": 1}),
]


def random_schema(random, depth=2):
    def sub():
        return random_schema(random, depth - 1) if random.random() < 0.92 else random.random() < 0.6

    def several():
        return [sub() for _ in range(random.randint(1, 3))]

    def names():
        return random.sample(NAMES, random.randint(1, 2))

    leaves = [
        lambda: {"type": random.choice(TYPES)},
        lambda: {"type": random.choice(TYPES)},
        lambda: {"type": random.sample(TYPES, 2)},
        lambda: {"enum": random.sample(POOL, 3)},
        lambda: {"const": random.choice(SCALARS)},
        lambda: {random.choice(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]): random.randint(-2, 3)},
        lambda: {"multipleOf": random.choice([2, 3, 0.5, 0.1])},
        lambda: {
            random.choice(["min", "max"]) + random.choice(["Length", "Items", "Properties"]): random.randint(0, 3)
        },
        lambda: {"pattern": random.choice(["^a", "b$", "^[a-c]*$", "[0-9]"])},
        lambda: {"required": names()},
        lambda: {"uniqueItems": True},
        lambda: {"dependentRequired": {random.choice(NAMES): names()}},
    ]
    branches = [
        lambda: {"properties": {name: sub() for name in names()}},
        lambda: {"type": "object", "properties": {name: sub() for name in names()}, "required": names()},
        lambda: {random.choice(["items", "additionalProperties", "contains", "not", "not"]): sub()},
        lambda: {random.choice(["anyOf", "oneOf", "allOf", "prefixItems"]): several()},
        lambda: {random.choice(["anyOf", "oneOf"]): several()},
        lambda: {"if": sub(), "then": sub(), "else": sub()},
        lambda: {"patternProperties": {"^[ab]": sub()}},
        lambda: {"dependentSchemas": {random.choice(NAMES): sub()}},
    ]
    schema = {}
    for _ in range(random.randint(1, 3)):
        schema |= random.choice(branches if depth and random.random() < 0.6 else leaves)()
    return schema


def random_pattern(random, depth=2):
    def term():
        if depth and random.random() < 0.3:
            opening = random.choice(["(", "(?:", "(?:", "(?=", "(?!"])
            atom = f"{opening}{random_pattern(random, depth - 1)})"
            if opening in ("(?=", "(?!"):
                return atom
        elif random.random() < 0.15:
            return random.choice(["^", "$", r"\b", r"\B"])
        else:
            atom = random.choice(["a", "b", "[ab]", "[^a]", ".", r"\w", r"\s", " "])
        return atom + random.choice(["", "", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"])

    return "|".join("".join(term() for _ in range(random.randint(1, 3))) for _ in range(random.choice([1, 1, 2])))
