"""One change to an engine's command, with its reason and its cost."""

import enum
from typing import Any, Literal, NamedTuple


class Cost(str, enum.Enum):
    """What an edit can take away from the user. docs/repairs.md says which need consent."""

    NONE = "none"
    SPEED = "speed"
    CAPACITY = "capacity"
    ANSWERS = "answers"
    SECURITY = "security"


class Edit(NamedTuple):
    action: Literal["set", "remove", "rename"]
    target: str
    """A flag (`--dtype`), a variable (`MAX_JOBS`), or the key of a profile's flag (`fraction`)."""
    new: Any = None
    """The new value or name. A switch is set to True, and a flag with several words to a tuple."""
    reason: str = ""
    cost: Cost = Cost.NONE
    old: Any = None
    """The value before the edit. To remove a switch and not the word after it, this is True."""
    permitted_by: str = ""
    """The option of autolaunch that asks for this edit, if it is not made without one."""

    @classmethod
    def set(cls, target: str, value: Any, reason: str = "", cost: Cost = Cost.NONE) -> "Edit":
        return cls("set", target, value, reason, cost)

    @classmethod
    def remove(cls, target: str, reason: str = "", cost: Cost = Cost.NONE) -> "Edit":
        return cls("remove", target, None, reason, cost)

    @classmethod
    def rename(cls, target: str, name: str, reason: str = "", cost: Cost = Cost.NONE) -> "Edit":
        return cls("rename", target, name, reason, cost)
