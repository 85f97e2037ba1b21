"""Finds secrets from the text around them, in a word of a command or in a line of a log."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from autolaunch.core import secret_names

QUOTED = r"""(?:"(?:[^"\\]|\\.){0,2000}"|'[^']{0,2000}')"""
# An address ends at a space, at the next address, or at a quote that closes a string.
_ADDRESS = re.compile(r"""(?<=://)(?:(?!://|["'][,:}\])\s])\S){1,2000}""")
_HOST = re.compile(
    r"[^:@/]{0,300}/|(?:localhost|\[[^/]{1,60}\]|[\w-]{1,63}\.[\w.-]{1,250}):\d{1,5}/"
)
_NAME = re.compile(r"""(?<![\w.])(\w[\w.-]{0,100})(?:=|\\?["']\s{0,20}:\s{0,20}(?=[-\d"'\[\\]))""")
_STRING = re.compile(rf"""\\"[^"]{{0,2000}}\\"|{QUOTED}""")
_LIST = re.compile(r"\[[^\]]{0,4000}\]")
_NUMBER = re.compile(r"-?\d[\d.]{0,100}")
_PLAIN = re.compile(r"""[^\s&|;,"'#]{1,4000}""")
_KNOWN_PREFIX = re.compile(
    r"\bBearer (?P<BEARER_TOKEN>[\w.~+/=-]{6,4000})|\b(?P<HF_TOKEN>hf_[^\W_]{20,200})"
)

_FLAG = re.compile(r"""(?<![\w-])--(\w[\w.-]{0,100})(?=\s|["'],)""")
# An argument follows a space on a command line, and a comma in a Python list of arguments.
_NEXT_ARGUMENT = re.compile(
    rf"""\s{{1,3}}({QUOTED}|[^\s,;|)'"-][^\s,;|)'"]{{0,2000}})"""
    r"""|["'], ?["']([^'"-][^'"]{0,2000})"""
)
_ORDINARY_WORDS = ("is", "was", "to", "and", "or", "with", "must", "has", "requires")
_LABELLED = re.compile(
    r"""(?ix)
    (?:
        (?:api[-_]?key|access[-_]?key|secret(?:[-_]key)?|password|authorization
          |(?:hf|hub|auth|access|session)[-_]token|["']token)
        \\?["']?\s{0,3}[=:]\s{0,3}
      | --(?:[a-z]{1,20}[-_]){0,3}(?:key|token|password|secret)\s{1,3}
      | \bBearer\s
    )
    (\[[^\]]{0,2000}\]|\\?"[^"]{0,2000}"|'[^']{0,2000}'|(?:(?:Bearer|Basic)\s)?[^\s,)}'"]{1,2000})
    """
)
_OPENAI_KEY = re.compile(r"\bsk-[\w-]{16,200}")
# In a traceback these are arguments of Python functions, as in `sorted(names, key=len)`.
_PYTHON_ARGUMENT = re.compile(
    r"(?<=[( ])(?:key|headers|sig|signature)=|[\w.-]{1,101}=(?:None|token)[,)]"
)


class Found(NamedTuple):
    name: str
    start: int
    end: int


def in_word(word: str) -> Iterator[Found]:
    """Yields spans that cover exactly the secret, so that a variable can replace it."""
    yield from _in_addresses(word)
    for name in _NAME.finditer(word):
        yield from _after_name(word, name)
    yield from _by_prefix(word)


def in_line(line: str) -> Iterator[Found]:
    """Yields spans that may overlap, and may cover more than the secret."""
    yield from _in_addresses(line)
    for name in _NAME.finditer(line):
        if not _PYTHON_ARGUMENT.match(line, name.start()):
            yield from _after_name(line, name)
    yield from _by_prefix(line)
    yield from _after_flags(line)
    yield from (Found("SECRET", *match.span(1)) for match in _LABELLED.finditer(line))
    yield from (Found("API_KEY", *match.span()) for match in _OPENAI_KEY.finditer(line))


def _in_addresses(text: str) -> Iterator[Found]:
    """A password may contain `@` and `/`, so it runs to the last `@` of the address."""
    for match in _ADDRESS.finditer(text):
        credentials, _, host = match[0].rpartition("@")
        is_path = _HOST.match(credentials) or (
            host.startswith("sha256:") and "@" not in credentials
        )
        if credentials and not is_path:
            yield Found("URL_CREDENTIALS", match.start(), match.start() + len(credentials))


def _after_name(text: str, match: re.Match[str]) -> Iterator[Found]:
    """Finds the secret that follows its name in JSON, in a URL's query or in `NAME=value`."""
    name, at = match[1], match.end()
    if not secret_names.may_be_secret(name):
        return
    is_secret = secret_names.is_secret
    if several := _LIST.match(text, at):
        spans = [_unquoted(string) for string in _STRING.finditer(text, *several.span())]
    elif string := _STRING.match(text, at):
        spans = [_unquoted(string)]
    elif match[0].endswith("="):
        spans = [plain.span()] if (plain := _PLAIN.match(text, at)) else []
    else:
        spans = [number.span()] if (number := _NUMBER.match(text, at)) else []
        is_secret = secret_names.is_secret_number
    yield from (Found(name, start, end) for start, end in spans if is_secret(name, text[start:end]))


def _unquoted(string: re.Match[str]) -> tuple[int, int]:
    width = 2 if string[0].startswith("\\") else 1
    return string.start() + width, string.end() - width


def _by_prefix(text: str) -> Iterator[Found]:
    for match in _KNOWN_PREFIX.finditer(text):
        name = str(match.lastgroup)
        yield Found(name, *match.span(name))


def _after_flags(line: str) -> Iterator[Found]:
    """vLLM's --api-key takes every word up to the next flag."""
    for flag in _FLAG.finditer(line):
        name, at = flag[1], flag.end()
        while argument := _NEXT_ARGUMENT.match(line, at):
            start, at = argument.span(argument.lastindex or 0)
            value = line[start:at]
            if value in _ORDINARY_WORDS or not secret_names.is_secret(name, value):
                break
            yield Found(name, start, at)
            # A flag inside a word gets a search of its own, and two would make this quadratic.
            if name.replace("_", "-") != "api-key" or _FLAG.search(line, start, at + 2):
                break
