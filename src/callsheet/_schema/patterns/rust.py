"""Translates a pattern in Rust's syntax, which a custom tool's regex grammar has, into ECMA-262.

The translation is for making texts, so it may match less than its source, but never more. Flags are spelt out in the
parts that they govern, since ECMA-262 can't switch one in the middle of a pattern.
"""

import re
import sys
from collections import defaultdict
from functools import cache, lru_cache
from string import ascii_letters

import regress

_POSIX = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-\/:-@\[-`\{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}
# In Rust these reach beyond ASCII. That matters only where they say what a character must not be.
_PERL_AT_LEAST = {"d": r"\d", "s": _POSIX["space"], "w": r"\w"}
_PERL_AT_MOST = {"d": r"\p{Nd}", "s": r"\s\x1c-\x1f\x85", "w": r"\p{Alphabetic}\p{N}\p{M}\p{Pc}\p{Join_Control}"}
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_SYNTAX = frozenset("^$\\.*+?()[]{}|/")

_IGNORED = re.compile(r"(?:\s|#.*)*")
_FLAGS = re.compile(r"\(\?([imsxuUR]*)(?:-([imsxuUR]+))?([:)])")
_OPENING = re.compile(r"\((?:\?P?<\w[^>]*>|(?!\?))")
_QUANTIFIER = re.compile(r"([*+?]|\{\s*\d+\s*(?:,\s*\d*\s*)?\})\??")
_ANCHOR = re.compile(r"[$^]|\\[AzbB<>]")
_POSIX_CLASS = re.compile(rf"\[:(\^?)({'|'.join(_POSIX)}):\]")
_PERL_CLASS = re.compile(r"\\([dswDSW])")
_UNICODE_CLASS = re.compile(r"\\([pP])(?:\{([^}]*)\}|(\w))")
_SET_OPERATOR = re.compile(r"&&|--|~~")
_RANGE_DASH = re.compile(r"-(?![-\]])")
_HEX = "[0-9A-Fa-f]"
_CODE_POINT = re.compile(rf"\\(?:[xuU]\{{({_HEX}{{1,8}})\}}|x({_HEX}{{2}})|u({_HEX}{{4}})|U({_HEX}{{8}}))")
_CHARACTER = re.compile(r"\\([afnrtv])|\\([\W_])|([^\\])")


class _NotRust(Exception):
    pass


@lru_cache(maxsize=256)
def from_rust(source: str) -> str:
    """An ECMA-262 pattern whose every whole match is one of `source`. What is not Rust's syntax is left as it is."""
    try:
        return _Translator(source).pattern()
    except (_NotRust, RecursionError, regress.RegressError, UnicodeEncodeError):
        return source


class _Translator:
    """A recursive descent. `excluded` says that a set of characters is to be kept out, so that it must not be short."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._at = 0
        self._flags = {"u"}

    def pattern(self) -> str:
        translated = self._alternatives()
        if self._at < len(self._source):
            raise _NotRust
        return translated

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        self._skip_ignored()
        found = token.match(self._source, self._at)
        if found:
            self._at = found.end()
        return found

    def _take_text(self, text: str) -> bool:
        found = self._comes(text)
        if found:
            self._at += len(text)
        return found

    def _comes(self, text: str) -> bool:
        self._skip_ignored()
        return self._source.startswith(text, self._at)

    def _skip_ignored(self) -> None:
        ignored = _IGNORED.match(self._source, self._at) if "x" in self._flags else None
        if ignored:
            self._at = ignored.end()

    # Structure

    def _alternatives(self) -> str:
        """All up to the end of the group, or of the pattern."""
        parts = []
        while not self._comes(")") and self._at < len(self._source):
            parts.append("|" if self._take_text("|") else self._quantified())
        return "".join(parts)

    def _quantified(self) -> str:
        term = self._term()
        # Rust lets anything be repeated, an anchor or a repeat too. Greed makes no difference to a whole match.
        needs_group = term in ("", "^", "$")
        while quantifier := self._take(_QUANTIFIER):
            if needs_group:
                term = f"(?:{term})"
            term += "".join(quantifier[1].split())
            needs_group = True
        return term

    def _term(self) -> str:
        if switch := self._take(_FLAGS):
            switched_on, switched_off, ending = switch.groups("")
            flags = self._flags.union(switched_on).difference(switched_off)
            if ending == ":":
                return self._group(flags)
            self._flags = flags
            return ""
        if self._take(_OPENING):
            return self._group(self._flags)
        if anchor := self._take(_ANCHOR):
            return self._anchor(anchor[0])
        if self._take_text("."):
            return "[^]" if "s" in self._flags else "."
        if self._comes("(") or self._take(_QUANTIFIER):
            raise _NotRust
        named = self._named_class(excluded=False)
        if named:
            return named
        if self._take_text("["):
            return self._bracketed(excluded=False)
        char = self._character()
        if "i" in self._flags and char in ascii_letters:
            return f"[{char}{char.swapcase()}]"
        return _literal(char)

    def _group(self, flags: set[str]) -> str:
        outer_flags = self._flags
        self._flags = flags
        body = self._alternatives()
        if not self._take_text(")"):
            raise _NotRust
        self._flags = outer_flags
        return f"(?:{body})"

    def _anchor(self, anchor: str) -> str:
        if anchor == "^":
            return r"(?:(?<![^\n]))" if "m" in self._flags else "^"
        if anchor == "$":
            return r"(?:(?![^\n]))" if "m" in self._flags else "$"
        if anchor in (r"\A", r"\z"):
            return "^" if anchor == r"\A" else "$"
        boundary = {r"\<": r"\b(?=\w)", r"\>": r"\b(?!\w)"}.get(anchor, anchor)
        # The two syntaxes agree on the edge of a word only between ASCII characters.
        return rf"(?:(?<![^\x00-\x7f]){boundary}(?![^\x00-\x7f]))"

    def _character(self) -> str:
        if escape := self._take(_CODE_POINT):
            code_point = int("".join(escape.groups("")), 16)
            if code_point > sys.maxunicode:
                raise _NotRust
            return chr(code_point)
        found = self._take(_CHARACTER)
        if not found:
            raise _NotRust
        control, escaped, plain = found.groups()
        return _CONTROLS[control] if control else escaped or plain

    # Sets of characters. Each becomes one term, which matches one character.

    def _bracketed(self, *, excluded: bool) -> str:
        """A class, from after its `[`."""
        negated = self._take_text("^")
        excluded ^= negated
        term = self._union(excluded=excluded, opens_class=True)
        while operator := self._take(_SET_OPERATOR):
            other = self._union(excluded=excluded ^ (operator[0] == "--"), opens_class=False)
            if operator[0] == "&&":
                term = f"(?:(?={other}){term})"
            elif operator[0] == "--":
                term = f"(?:(?!{other}){term})"
            else:
                term = f"(?:(?!{other}){term}|(?!{term}){other})"
        self._take_text("]")
        return _complement(term) if negated else term

    def _union(self, *, excluded: bool, opens_class: bool) -> str:
        members = ""
        if opens_class and self._take_text("]"):
            members += r"\]"
        while opens_class and self._take_text("-"):
            members += r"\-"
        terms = []
        while not self._comes("]") and not _SET_OPERATOR.match(self._source, self._at):
            if posix := self._take(_POSIX_CLASS):
                terms.append(self._class_of(_POSIX[posix[2]], negated=bool(posix[1]), excluded=excluded))
            elif named := self._named_class(excluded=excluded):
                terms.append(named)
            elif self._take_text("["):
                terms.append(self._bracketed(excluded=excluded))
            else:
                members += _member(self._character())
                if self._take(_RANGE_DASH):
                    members += f"-{_member(self._character())}"
        if members or not terms:
            terms.append(self._class_of(members, negated=False, excluded=excluded))
        return _any_of(terms)

    def _named_class(self, *, excluded: bool) -> str | None:
        r"""A class such as `\d` or `\p{Greek}`, if one comes next."""
        found = self._take(_PERL_CLASS) or self._take(_UNICODE_CLASS)
        if not found:
            return None
        negated = found[1].isupper()
        kept_out = excluded ^ negated
        if found.re is _PERL_CLASS:
            table = _PERL_AT_MOST if kept_out and "u" in self._flags else _PERL_AT_LEAST
            members = table[found[1].lower()]
        else:
            members = _property(found[2] or found[3] or "") or (r"\s\S" if kept_out else "")
        return self._class_of(members, negated=negated, excluded=excluded)

    def _class_of(self, members: str, *, negated: bool, excluded: bool) -> str:
        if "i" in self._flags:
            members += _other_cases(members, beyond_ascii=excluded ^ negated)
        return f"[^{members}]" if negated else f"[{members}]"


def _literal(char: str) -> str:
    if char in _SYNTAX:
        return f"\\{char}"
    return char if char.isprintable() else f"\\u{{{ord(char):x}}}"


def _member(char: str) -> str:
    return r"\-" if char == "-" else _literal(char)


def _is_plain_class(term: str) -> bool:
    return term.startswith("[") and not term.startswith("[^")


def _any_of(terms: list[str]) -> str:
    if all(map(_is_plain_class, terms)):
        return f"[{''.join(term[1:-1] for term in terms)}]"
    return f"(?:{'|'.join(terms)})"


def _complement(term: str) -> str:
    return f"[^{term[1:]}" if _is_plain_class(term) else f"(?:(?!{term})[^])"


def _property(name: str) -> str | None:
    """A Unicode class, if ECMA-262 has it. Rust lets a script go by its name alone."""
    for spelling in (rf"\p{{{name}}}", rf"\p{{Script={name}}}"):
        try:
            regress.Regex(spelling, "u")
        except regress.RegressError:
            continue
        return spelling
    return None


def _other_cases(members: str, *, beyond_ascii: bool) -> str:
    """The letters that a class lacks, though it has them in another case."""
    regex = regress.Regex(f"[{members}]", "u")
    families = _case_families() if beyond_ascii else [letter + letter.upper() for letter in ascii_letters[:26]]
    others = []
    for family in families:
        lacking = [letter for letter in family if not regex.find(letter)]
        if len(lacking) < len(family):
            others += lacking
    return "".join(others)


@cache
def _case_families() -> list[str]:
    """The letters that may be taken for one where case is ignored, such as k, K and the Kelvin sign."""
    families: dict[str, str] = defaultdict(str)
    for char in map(chr, range(0x20000)):  # No later letter has a case.
        if char.lower() != char or char.upper() != char:
            families[char.upper().casefold()[0]] += char
    return list(families.values())
