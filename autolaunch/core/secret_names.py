"""Tells from the name of a flag, a variable or a JSON key whether its value is a secret."""

import re

_KINDS_OF_MODEL_TOKEN = (
    "bos|eos|pad|unk|sep|cls|mask|stop|start|end|from|image|video|audio|first|per"
)
_KINDS_OF_KEY = "api|access|secret|private|auth|license"
_SECRET_SUFFIX = re.compile(
    rf"(?i)^(?!.*(?:^|[-_.])(?:{_KINDS_OF_MODEL_TOKEN})[-_]token$).*?(?:^|[-_.])"
    rf"(?:(?:{_KINDS_OF_KEY})[-_]?keys?|key|token|secrets?|pass|credentials?|authorization|headers"
    r"|[a-z]{0,20}(?:password|passwd|passphrase)|(?:api|access|auth)token|clientsecret"
    r"|(?-i:pwd)|(?<=_)pwd|sig|signature|cookie)$"
)
_CERTAIN_WORD = re.compile(
    rf"_(?:password|passwd|passphrase|secret|credentials?|(?:{_KINDS_OF_KEY})_?keys?"
    r"|(?:bearer|access|auth|api|session|refresh|security|hf|hub)_token)_"
)
# Engines also use these words for text tokens and attention keys, so the value decides.
_AMBIGUOUS_WORD = re.compile(r"_(?:key|token)_")
_RANDOM_TEXT = re.compile(r"(?=.{0,200}[A-Za-z])(?![a-z_]{1,200}$)\w[\w+/=.~-]{11,}")
# If a name ends with one of these words, its value only describes or locates the secret.
_DESCRIPTIVE_SUFFIX = re.compile(
    r"_(?:files?|path|dir|url|uri|endpoint|name|arn|env|var|header|type|dtype|mode|format|method"
    r"|map|ids|length|timeout|ttl|threshold|enabled|required|provider|backend|helper|weight)_$"
)
_SWITCHES = ("", "0", "1", "true", "false", "null")
_MIN_SECRET_LENGTH = 6


def is_secret(name: str, value: str) -> bool:
    """HF_HUB_DISABLE_IMPLICIT_TOKEN=1 and VLLM_API_KEY_FILE=keys only look like secrets."""
    if value.lower() in _SWITCHES:
        return False
    if ends_as_secret(name):
        return True
    words = _words(name)
    if _DESCRIPTIVE_SUFFIX.search(words) or len(value) < _MIN_SECRET_LENGTH:
        return False
    if _CERTAIN_WORD.search(words):
        return True
    return bool(_AMBIGUOUS_WORD.search(words) and _RANDOM_TEXT.fullmatch(value))


def is_secret_number(name: str, value: str) -> bool:
    """A number under a name such as `max_token` counts tokens, or is the id of one."""
    words = _words(name)
    counts_tokens = words.endswith("_token_") and name.lower() != "token"
    return is_secret(name, value) and (not counts_tokens or bool(_CERTAIN_WORD.search(words)))


def ends_as_secret(name: str) -> bool:
    """Checks the last word, ignoring a number, as in `accessToken` and `VLLM_API_KEY_2`."""
    words = _words(name).rstrip("_0123456789")
    return bool(_SECRET_SUFFIX.search(name) or (name != "PWD" and _SECRET_SUFFIX.search(words)))


def may_be_secret(name: str) -> bool:
    """Returns whether some value would count as a secret under this name."""
    words = _words(name)
    has_word = _CERTAIN_WORD.search(words) or _AMBIGUOUS_WORD.search(words)
    return bool(has_word) or ends_as_secret(name)


def _words(name: str) -> str:
    """`X-Amz-accessToken` becomes `_x_amz_access_token_`."""
    separated = re.sub(r"[-.]|(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name)
    return f"_{separated.lower()}_"
