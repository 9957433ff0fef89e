"""The names of splits: which of `train2017`, `talks.dev` and `test_sft` is for training, validation or testing."""

import re
from collections.abc import Collection, Iterable

from hf_textvae_runtime.errors import InputError

SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "valid", "val", "dev"), "test": ("test",)}
NAMES_SHOWN = 8

_PLAIN_ROLES = {name: role for role, names in SPLIT_NAMES.items() for name in names}
_ROLES = _PLAIN_ROLES | {"training": "train", "testing": "test"}


def role_of(name: str) -> str | None:
    """Train, validation or test, if just one of them is among the words of a name."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    roles = {_ROLES[word] for word in map(str.lower, words) if word in _ROLES}
    return roles.pop() if len(roles) == 1 else None


def is_plain(name: str) -> bool:
    """Whether a name is that of a split and no more, up to its first full stop."""
    return name.partition(".")[0].lower() in _PLAIN_ROLES


def splits_called(wanted: str, names: Collection[str]) -> list[str]:
    """The split of that name; failing that, those for which `wanted` is another word."""
    if wanted in names:
        return [wanted]
    role = _ROLES.get(wanted.lower())
    plain = [name for name in names if is_plain(name) and role_of(name.partition(".")[0]) == role]
    return plain or [name for name in names if role and role_of(name) == role]


def choose_split(wanted: str, names: Collection[str], where: str, option: str = "split") -> str:
    """`option` is how the user would name another."""
    found = splits_called(wanted, names)
    if len(found) > 1:
        raise InputError(
            f"{where} has several {wanted} splits: {listed(found)}. Name one, as in `{option}='{found[0]}'`."
        )
    if not found:
        example = next(iter([*splits_called("validation", names), *names]))
        raise InputError(
            f"{where} has no {wanted} split, only {listed(names)}. Name the one to use, as in `{option}='{example}'`."
        )
    return found[0]


def listed(names: Iterable[str]) -> str:
    names = list(names)
    if len(names) > NAMES_SHOWN:
        return f"{', '.join(names[:NAMES_SHOWN])} and {len(names) - NAMES_SHOWN:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
