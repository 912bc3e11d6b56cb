"""A regex grammar is in Rust's syntax. Every text made from its translation must match it."""

import re
from random import Random

import pytest

from callsheet import boundaries
from callsheet._schema.patterns import language, matches
from callsheet._schema.patterns.rust import from_rust


def whole(rust):
    return f"^(?:{from_rust(rust)})$"


@pytest.mark.parametrize(
    ("rust", "matching", "others"),
    [
        ("id [[:digit:]]{3}", ["id 123"], ["id d]]]", "id 12"]),
        ("[[:^alpha:]_][^[:space:][:punct:]]", ["1a", "é1"], ["a1", "1 ", "1/", "1[", "1~"]),
        ("[^[:^xdigit:]]", ["f", "0"], ["g"]),
        ("[:digit:]", [":", "d"], ["1"]),
        ("(?i)stop", ["stop", "StOP"], ["stap"]),
        ("a(?i)b|c", ["aB", "C"], ["AB"]),
        ("(a(?i)b)c", ["aBc"], ["aBC"]),
        ("(?i)a(?-i)b(?i:c)d", ["AbCd"], ["ABCd", "AbCD"]),
        ("(?i)[^k][[:^lower:]]", ["a1"], ["K1", "\u212a1", "aA"]),
        ("(?s:.).", ["\na"], ["a\n"]),
        ("(?x) a \\  [b c] {1, 2} # no (\n \\#", ["a bc#"], ["a  #", "abc#"]),
        ("(?m)^a$\n^b$", ["a\nb"], ["ab"]),
        ("(?m)a$b|c^d", [], ["ab", "cd"]),
        ("a$\nb", [], ["a\nb"]),
        ("(?Uu)a+?b*", ["a", "aabb"], ["b"]),
        ("(?P<n>a)(?<m.x>b)", ["ab"], ["a"]),
        (r"\(?P<n>[(?i)]", ["P<n>?", "(P<n>i"], ["<n>?", "P<n>I"]),
        (r"\Aa\z", ["a"], ["Aaz"]),
        (r"\x{41}\x42\_\-\U0001F600\a", ["AB_-😀\a"], []),
        (r"\pL\p{Greek}\PN", ["éλa"], ["1λa", "aaa", "aλ1"]),
        (r"\p{NoSuchThing}|\P{NoSuchThing}", [], ["a", "p{NoSuchThing}"]),
        (r"\W[^\d]\S", ["-aa"], ["éaa", "-٣a", "-a\x85"]),
        (r"a\b.", ["a-"], ["aé", "ab"]),
        ("[a-z&&[^b]][a-c--b][a-c~~b-d]", ["aca", "zad"], ["baa", "aba", "aab", "&aa"]),
        ("[]a][^]a][a-][-a]}]", ["]b--}]"], ["]]--}]"]),
        ("a{2}{3}^*", ["a" * 6], ["aa"]),
    ],
)
def test_the_translation_means_what_rust_does(rust, matching, others):
    assert [text for text in matching + others if matches(whole(rust), text)] == matching
    if matching:
        made = boundaries({"type": "string", "pattern": whole(rust)})
        assert made
        assert not set(made) & set(others)


@pytest.mark.parametrize("source", ["(a", "a)", "[a", "*a", "(?=a)a", r"(a)\1", "a\\", r"\x{110000}", "(" * 5000])
def test_what_is_not_rust_is_left_for_the_generator_to_judge(source):
    assert from_rust(source) == source


ATOMS = [
    *(
        (same, same)
        for same in ["a", "K", "é", "-", ".", r"\.", r"\n", r"\ ", r"\#", r"\d", r"\D", r"\W", r"\S", r"\s"]
    ),
    *((same, same) for same in ["[a-f]", "[^a-z]", "[^K_é]", r"[^\w.]", r"[\W1]", r"[^\D]"]),
    ("[[:digit:]]", "[0-9]"),
    ("[[:upper:]_]", "[A-Z_]"),
    ("[^[:lower:][:digit:]]", "[^a-z0-9]"),
    ("[[:^alpha:]]", "[^A-Za-z]"),
    ("[[:punct:]]", r"[!-/:-@\[-`{-~]"),
    ("[^[:^blank:]]", r"[ \t]"),
]


def random_pattern(random, flags=frozenset(), depth=0):
    """One pattern in Rust's syntax and in Python's, where each atom is given the flags that govern it."""
    rust = python = ""
    for _ in range(random.randint(1, 4)):
        flag = random.choice("iiissxmU")
        switch, switched = (f"-{flag}", flags - {flag}) if flag in flags else (flag, flags | {flag})
        kind = random.choice(["atom"] * 4 + ["switch", "switch", "or"] + ["group", "scoped"] * (depth < 2))
        if kind == "switch":
            rust, flags = f"{rust}(?{switch})", switched
            continue
        if kind == "or":
            rust, python = f"{rust}|", f"{python}|"
            continue
        if kind == "atom":
            ours, theirs = random.choice(ATOMS)
            theirs = f"(?{''.join(flags & set('is'))}:{theirs})"
        else:
            ours, theirs = random_pattern(random, switched if kind == "scoped" else flags, depth + 1)
            opening = f"(?{switch}:" if kind == "scoped" else random.choice(["(", f"(?P<n{random.getrandbits(30)}>"])
            ours, theirs = f"{opening}{ours})", f"(?:{theirs})"
        gap = random.choice([" ", " # a (comment\n"]) if "x" in flags else ""
        quantifier = random.choice(["", "", "", "?", "+", "{2}", "*?"])
        rust, python = rust + gap + ours + gap + quantifier, python + theirs + quantifier
    return rust, python


def test_every_text_made_from_a_random_pattern_matches_it():
    random = Random(1)
    for _ in range(150):
        rust, python = random_pattern(random)
        texts = language((whole(rust),), ())
        lengths = list(texts.lengths(0, 16))
        assert lengths, rust
        for length in lengths[:3] * 8:
            text = texts.spell(length, random.randbytes(16))
            assert re.fullmatch(python, text), (rust, text)
