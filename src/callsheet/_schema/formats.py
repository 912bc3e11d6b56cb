"""String formats as patterns, so that they combine with a schema's own pattern and lengths.

Every form here is one that Python 3.11 parses too: no leap second, no lower-case `z`, no year 0. Names and addresses
are from the ranges kept for documentation, unless the schema rules those out.
"""

from dataclasses import dataclass

from callsheet._schema.limits import MAX_LENGTH
from callsheet._wire.strict_formats import STRICT_FORMATS


@dataclass(frozen=True)
class Format:
    grammars: tuple[str, ...]
    """The first that the rest of the schema allows is used."""
    samples: tuple[str, ...]
    """The plainest form, then the awkward ones."""
    longest: int = MAX_LENGTH


def _format(usual: str, wider: str, samples: str, longest: int = MAX_LENGTH) -> Format:
    """`wider` is the grammar to fall back on, or is empty. `samples` are separated by spaces."""
    grammars = tuple(f"^(?:{grammar})$" for grammar in (usual, wider) if grammar)
    return Format(grammars, tuple(samples.split()), longest)


_DAY = r"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_LEAP = r"(?:0[48]|[2468][048]|[13579][26])"
_DATE = rf"(?:(?:19|20)\d\d-{_DAY}|(?:(?:19|20){_LEAP}|2000)-02-29)"
_ANY_DATE = rf"(?:(?!0000)\d{{4}}-{_DAY}|(?:\d\d{_LEAP}|{_LEAP}00)-02-29)"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d"
_TIME = rf"{_CLOCK}(?:\.\d{{1,9}})?(?:Z|[+-](?:0\d|1[0-3]):(?:00|30|45))"
_ANY_TIME = rf"{_CLOCK}(?:\.\d+)?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)"
_HOURS = "T(?:#H(?:#M(?:#S)?)?|#M(?:#S)?|#S)"
_DURATION = f"P(?:(?:#D|#M(?:#D)?|#Y(?:#M(?:#D)?)?)(?:{_HOURS})?|{_HOURS}|#W)"

_LABEL = r"(?=[^.]{1,63}(?:\.|$))[a-zA-Z0-9]+(?:-[a-zA-Z0-9]+)*"
_HOST = rf"(?:{_LABEL}\.)*example\.(?:com|org|net)"
_ANY_HOST = rf"(?:{_LABEL}\.)*(?=[a-zA-Z]){_LABEL}"
_MAILBOX = r"(?=[^@]{1,64}@)[a-zA-Z0-9_]+(?:[.+'-][a-zA-Z0-9_]+)*"
_OCTET = r"(?:[1-9]?\d|1\d\d|2[0-4]\d|25[0-5])"
_HEXTET = "[0-9a-fA-F]{1,4}"
_SEGMENT = r"(?:[\w~-]|%20)+"
_URL_TAIL = rf"(?:/{_SEGMENT})*/?(?:\?{_SEGMENT}={_SEGMENT})?(?:#{_SEGMENT})?"


def _uuid(digit: str, version: str, variant: str) -> str:
    return f"{digit}{{8}}-{digit}{{4}}-{version}{digit}{{3}}-{variant}{digit}{{3}}-{digit}{{12}}"


_ENFORCED = {
    "date": _format(_DATE, _ANY_DATE, "2000-01-01 2024-02-29 2025-12-31 2025-01-31 1969-12-31 2099-10-10"),
    "time": _format(
        _TIME, _ANY_TIME, "00:00:00Z 12:00:00+00:00 23:59:59.999999-08:00 09:30:00.5+05:45 12:00:00.123456789Z"
    ),
    "date-time": _format(
        f"{_DATE}T{_TIME}",
        f"{_ANY_DATE}T{_ANY_TIME}",
        "2000-01-01T00:00:00Z 2024-02-29T12:00:00+09:00 2025-12-31T23:59:59.999999-08:00 2025-01-31T09:30:00.5+05:45 "
        "1969-12-31T23:59:59+00:00 2099-10-10T12:00:00.123456789Z",
    ),
    "duration": _format(
        _DURATION.replace("#", r"\d{1,3}"),
        _DURATION.replace("#", r"\d+"),
        "P1D PT0S PT90M PT1H30M P2W P1M P1Y2M3DT4H5M6S",
    ),
    "email": _format(
        f"{_MAILBOX}@{_HOST}",
        rf"{_MAILBOX}@{_LABEL}\.{_ANY_HOST}",
        "a@example.com first.last+tag@mail.example.org o'a@example.net A_1@EXAMPLE.COM",
        longest=254,
    ),
    "hostname": _format(_HOST, _ANY_HOST, "example.com example a-1.b.example.org EXAMPLE.NET 1.example", longest=253),
    "ipv4": _format(
        rf"(?:192\.0\.2|198\.51\.100|203\.0\.113)\.{_OCTET}",
        rf"{_OCTET}(?:\.{_OCTET}){{3}}",
        "192.0.2.1 127.0.0.1 0.0.0.0 255.255.255.255",
    ),
    "ipv6": _format(
        f"2001:db8(?:(?::{_HEXTET}){{6}}|:(?::{_HEXTET}){{1,5}})",
        f"{_HEXTET}(?::{_HEXTET}){{7}}|(?:{_HEXTET}(?::{_HEXTET}){{0,2}})?::(?:{_HEXTET}(?::{_HEXTET}){{0,3}})?",
        "2001:db8::1 ::1 :: ::ffff:192.0.2.1 2001:0DB8:0000:0000:0000:0000:0000:00FF",
    ),
    "uuid": _format(
        _uuid("[0-9a-f]", "4", "[89ab]"),
        _uuid("[0-9a-fA-F]", "[0-9a-fA-F]", "[0-9a-fA-F]"),
        "00000000-0000-4000-8000-000000000000 ABCDEF01-2345-4789-ABCD-EF0123456789 "
        "00000000-0000-0000-0000-000000000000 018f0000-0000-7000-8000-00000000abcd",
    ),
}

_URL = _format(
    f"https?://{_HOST}{_URL_TAIL}",
    f"[a-z]+://{_ANY_HOST}(?:/[\\w.~-]*)*",
    "https://example.com https://example.com/ http://example.org:8080/a%20b/c.txt?d=1&e=2#f",
    longest=2083,
)
_BASE64 = _format("(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/][AQgw]==)?", "", "YWJj YQ== YWI= +/+/")

FORMATS = {
    **{name: _ENFORCED[name] for name in STRICT_FORMATS},
    **dict.fromkeys(("uri", "url", "iri", "uri-reference", "iri-reference"), _URL),
    **dict.fromkeys(("byte", "base64"), _BASE64),
    **{f"uuid{v}": _format(_uuid("[0-9a-f]", v, "[89ab]"), "", "") for v in "1345678"},
    "idn-email": _ENFORCED["email"],
    "idn-hostname": _ENFORCED["hostname"],
    "json-pointer": _format(r"(?:/(?:\w|~[01])*)*", "", "/a /a/0 /a~1b"),
    "regex": _format(r"\^?(?:[\w .][*+?]?)*\$?", "", "a ^a.*$ (a|b)+ [0-9]{2}"),
}
"""The formats that strict mode enforces, and those that a model follows although nothing enforces them."""
