"""The characters and texts that models send.

Text is spelled from these tables and never drawn with `st.text()`, which mixes in string literals from the user's own
source: a module's deny list would be sent to its handler. Nothing here is a command.
"""

from string import ascii_lowercase, ascii_uppercase, digits, punctuation

_BLANK = " \n\t\r\u00a0\u3000"
_SYNTAX = "\"'\\/.*()[]{}%$?+|^<>&#;:,=-_~`@! \n"
_KOREAN = "가나다한글안녕서울주문날씨값뷁ㅋㅏ "
_EMOJI = "😀👍🎉🚀❤🇰🇷🏽\u200d\ufe0f "
# Each of the last few breaks a common belief about case, width, digits or lines.
_WORLD = "éñüçøЖяΩλ中文東京あアاשह€—“”’…ßİıǆ\u0301²½٣１\u200b\u200f\u2028\ufeff"

ALPHABET = "".join(
    dict.fromkeys(ascii_lowercase + digits + ascii_uppercase + " " + punctuation + _BLANK + _KOREAN + _EMOJI + _WORLD)
)
"""Simplest first."""

_MIXED = (ALPHABET + _SYNTAX * 3)[:255] + "\0"
_WORDS = ascii_lowercase + " " * 5 + ascii_uppercase

PALETTES = tuple(
    {byte: palette[byte % len(palette)] for byte in range(256)}
    for palette in (_MIXED, _WORDS, digits + "-.", _BLANK, _SYNTAX, _KOREAN, _EMOJI, _WORLD, _MIXED, _SYNTAX, _WORDS)
)
"""Tables for `str.translate` that turn bytes into text."""

LONG = 10_000
"""The length of a long text, where the schema sets no bound."""

AWKWARD = (
    *(" ", "\n", "\t", "a b", " a ", "a\nb", "a\r\nb\n", "A", "aa", "Two Words", "one two three"),
    *("0", "1", "-1", "1.5", "007", "null", "NaN", "true"),
    *('"', "'", 'a "b" c', "it's", "\\", "a\\b", "a,b", "a:b:c", "a=b&c", "a@b", "a-b_c", "#", ";"),
    *("(", ")", "[", "*", "+", "?", "$^|", "{", "}", "{a}", "%", "%s", "<a>&"),
    *(".", "..", "/", "a/b", "../a", "a.b.c", "~a"),
    *("é", "ßİ", "²", "서울 날씨", "東京", "😀", "👩\u200d💻", "a\0"),
    *("a" * 300, "word " * (LONG // 5), "a" * LONG),
)
