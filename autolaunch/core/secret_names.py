"""Tells from the name of a flag, a variable or a JSON key whether its value is a secret."""

import re

_VOCABULARY = "bos|eos|pad|unk|sep|cls|mask|stop|start|end|from|image|video|audio|first|per"
_KINDS_OF_KEY = "api|access|secret|private|auth|license"
TELLING_END = re.compile(
    rf"(?i)^(?!.*(?:^|[-_.])(?:{_VOCABULARY})[-_]token$).*?(?:^|[-_.])"
    rf"(?:(?:{_KINDS_OF_KEY})[-_]?keys?|key|token|secrets?|pass|credentials?|authorization|headers"
    r"|[a-z]{0,20}(?:password|passwd|passphrase)|(?:api|access|auth)token|clientsecret"
    r"|(?-i:pwd)|(?<=_)pwd|sig|signature|cookie)$"
)
_CERTAIN_WORD = re.compile(
    rf"_(?:password|passwd|passphrase|secret|credentials?|(?:{_KINDS_OF_KEY})_?keys?"
    r"|(?:bearer|access|auth|api|session|refresh|security|hf|hub)_token)_"
)
# An engine's tokens and attention keys go by these words too, so the value has to decide.
_DOUBTFUL_WORD = re.compile(r"_(?:key|token)_")
_RANDOM_TEXT = re.compile(r"(?=.{0,200}[A-Za-z])(?![a-z_]{1,200}$)\w[\w+/=.~-]{11,}")
# With one of these last, the value only describes the secret or says where it is.
_DESCRIPTION = re.compile(
    r"_(?:files?|path|dir|url|uri|endpoint|name|arn|env|var|header|type|dtype|mode|format|method"
    r"|map|ids|length|timeout|ttl|threshold|enabled|required|provider|backend|helper|weight)_$"
)
_SWITCHES = ("", "0", "1", "true", "false", "null")
_SHORTEST_CHARACTERS = 6


def is_secret(name: str, value: str) -> bool:
    """HF_HUB_DISABLE_IMPLICIT_TOKEN=1 and VLLM_API_KEY_FILE=keys only look like secrets."""
    if value.lower() in _SWITCHES:
        return False
    if ends_as_secret(name):
        return True
    words = _words(name)
    if _DESCRIPTION.search(words) or len(value) < _SHORTEST_CHARACTERS:
        return False
    if _CERTAIN_WORD.search(words):
        return True
    return bool(_DOUBTFUL_WORD.search(words) and _RANDOM_TEXT.fullmatch(value))


def is_secret_number(name: str, value: str) -> bool:
    """A number under a name such as `max_token` counts tokens, or is the id of one."""
    counts_tokens = _words(name).endswith("_token_") and name.lower() != "token"
    return is_secret(name, value) and (
        not counts_tokens or bool(_CERTAIN_WORD.search(_words(name)))
    )


def ends_as_secret(name: str) -> bool:
    """Whether the last word tells, a number aside, as in `accessToken` and `VLLM_API_KEY_2`."""
    words = _words(name).rstrip("_0123456789")
    return bool(TELLING_END.search(name) or (name != "PWD" and TELLING_END.search(words)))


def may_be_secret(name: str) -> bool:
    """Whether any value could be a secret under this name."""
    words = _words(name)
    return ends_as_secret(name) or bool(_CERTAIN_WORD.search(words) or _DOUBTFUL_WORD.search(words))


def _words(name: str) -> str:
    """`X-Amz-accessToken` becomes `_x_amz_access_token_`."""
    parted = re.sub(r"[-.]|(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name)
    return f"_{parted.lower()}_"
