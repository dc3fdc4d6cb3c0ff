"""Turn settings as people type them into the types that a `Settings` class declares.

The target type decides how a value is read, so `123`, `"123"` and `[123]` are the same list of
ids, and `Off` is a word for one key and false for another. What is wrong raises a `ConfigError`
with the path of the key.
"""

import difflib
import math
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from msgspec import inspect as types

from cauce.core.durations import read_duration
from cauce.core.errors import ConfigError
from cauce.core.hosts import read_host
from cauce.core.settings import WORKTREE, Settings
from cauce.timing import read_cron, read_zone

S = TypeVar("S", bound=Settings)

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_BYTES = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_SIZE = re.compile(r"(\d{1,6}(?:\.\d{1,6})?) ?([kmgt])i?b?")
_LEAST_SIZE = 32 << 20


def conform(data: object, settings_type: type[S], base: Path) -> S:
    """Read `data` as `settings_type`. Relative paths are taken from `base`."""
    return cast(S, _read(data, _shape(settings_type), base))


def keys_of(settings_type: type[Settings]) -> set[str]:
    return set(settings_type.__struct_fields__)


def plain_key(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def nearest(word: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt name."""
    names = sorted(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Use one of: {', '.join(names)}."


@cache
def _shape(settings_type: type[Settings]) -> types.Type:
    return types.type_info(settings_type)


def _read(value: object, shape: types.Type, base: Path) -> Any:
    match shape:
        case types.Metadata(extra={"form": "command"}):
            return _command_line(value, base)
        case types.Metadata(type=inner, extra={"form": str(form)}):
            return _read(_FORMS[form](_text(value).strip(), base), inner, base)
        case types.Metadata(type=inner):
            return _read(value, inner, base)
        case types.StructType():
            return _read_struct(value, shape, base)
        case types.UnionType():
            return _read_union(value, shape, base)
        case types.ListType():
            items = value if isinstance(value, list | tuple) else [value]
            return [_read_at(at, item, shape.item_type, base) for at, item in enumerate(items)]
        case types.DictType():
            return _read_dict(value, shape, base)
        case types.IntType() | types.FloatType():
            return _read_number(value, shape)
        case types.BoolType():
            if (truth := _TRUTH.get(_text(value).strip().lower())) is None:
                raise ConfigError(f"`{value}` is neither true nor false. Write one of those.")
            return truth
        case types.LiteralType():
            if (word := plain_key(_text(value))) not in shape.values:
                choices = ", ".join(map(str, shape.values))
                raise ConfigError(f"`{value}` is not a choice here. Use one of: {choices}.")
            return word
        case types.StrType():
            return _text(value)
    return value


def _read_at(key: str | int, value: object, shape: types.Type, base: Path) -> Any:
    try:
        return _read(value, shape, base)
    except ConfigError as error:
        raise error.under(key) from None


def _read_dict(value: object, shape: types.DictType, base: Path) -> dict[object, object]:
    found = {}
    for written, item in _mapping(value).items():
        key = _read_at(str(written), written, shape.key_type, base)
        found[key] = _read_at(str(written), item, shape.value_type, base)
    return found


def _read_struct(value: object, shape: types.StructType, base: Path) -> object:
    if isinstance(value, shape.cls):
        return value
    fields = {field.name: field for field in shape.fields}
    found: dict[str, object] = {}
    for written, item in _mapping(value).items():
        key = plain_key(written)
        if key not in fields:
            raise ConfigError(_unknown_key(key, fields), (key,))
        if key in found:
            raise ConfigError("this key is given twice. Keep one.", (key,))
        if item is not None:
            found[key] = _read_at(key, item, fields[key].type, base)
        elif _is_list(fields[key].type):
            found[key] = []  # `allowed_tools:` with every item commented out grants nothing.
        elif _is_switch_or_section(fields[key].type):
            raise ConfigError(
                "with nothing below it, this could mean either. Write true or false.", (key,)
            )
    for field in shape.fields:
        if field.required and field.name not in found:
            raise ConfigError(f"the key `{field.name}` is missing. Add it.")
    return shape.cls(**found)


def _is_list(shape: types.Type) -> bool:
    if isinstance(shape, types.Metadata):
        return _is_list(shape.type)
    if isinstance(shape, types.UnionType):
        return any(map(_is_list, shape.types))
    return isinstance(shape, types.ListType)


def _is_switch_or_section(shape: types.Type) -> bool:
    if isinstance(shape, types.Metadata):
        return _is_switch_or_section(shape.type)
    if isinstance(shape, types.UnionType):
        return {types.BoolType, types.StructType} <= set(map(type, shape.types))
    return False


def _unknown_key(key: str, known: Mapping[str, object]) -> str:
    if f"{key}_env" in known:
        return (
            "secrets are never written in this file. Put the value in `.env` "
            f"and give the variable's name in `{key}_env`."
        )
    return f"unknown key. {nearest(key, known)}"


def _read_union(value: object, shape: types.UnionType, base: Path) -> object:
    options = [each for each in shape.types if not isinstance(each, types.NoneType)]
    if len(options) > 1 and isinstance(value, str):
        # The last one's error is shown, and a single word was not meant as a section.
        options = [each for each in options if not isinstance(each, types.StructType)]
    *others, last = options
    for option in others:
        with suppress(ConfigError):
            return _read(value, option, base)
    return _read(value, last, base)


def _read_number(value: object, shape: types.IntType | types.FloatType) -> float:
    whole = isinstance(shape, types.IntType)
    try:
        number = float(_text(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (whole and not number.is_integer()):
        wanted = "a whole number, such as 10" if whole else "a number, such as 0.5"
        raise ConfigError(f"`{value}` will not do. Write {wanted}.")
    if shape.ge is not None and number < shape.ge:
        raise ConfigError(f"{value} is too small. Use {shape.ge:g} or more.")
    if shape.gt is not None and number <= shape.gt:
        raise ConfigError(f"{value} is too small. Use more than {shape.gt:g}.")
    if shape.le is not None and number > shape.le:
        raise ConfigError(f"{value} is too large. Use {shape.le:g} or less.")
    return int(number) if whole else number


def _mapping(value: object) -> Mapping[object, object]:
    if not isinstance(value, Mapping):
        raise ConfigError("expected `key: value` lines here. Check the indentation.")
    return value


def _text(value: object) -> str:
    if value is None:
        raise ConfigError("the value is missing. Write one, or remove the line.")
    if not isinstance(value, str | int | float | Path):
        raise ConfigError("expected a single value. If it is one, put it in quotes.")
    if "\0" in (text := str(value)):
        raise ConfigError("the value holds a NUL character. Remove it.")
    return text


def _duration(text: str, base: Path) -> object:
    if not text[-1:].isalpha():
        return text
    if (seconds := read_duration(text)) is None:
        raise ConfigError(f"`{text}` is not a length of time. Write it as 90s, 5m or 1h30m.")
    return seconds


def _size(text: str, base: Path) -> int:
    found = _SIZE.fullmatch(text.lower())
    if not found:
        raise ConfigError(f"`{text}` is not a size. Write it with a unit, as 512M or 4G.")
    size = int(float(found[1]) * _BYTES[found[2]])
    if size < _LEAST_SIZE:
        raise ConfigError(f"{text} is too small. Use {_LEAST_SIZE >> 20}M or more.")
    return size


def _host(text: str, base: Path) -> str:
    if (host := read_host(text, pattern=True)) is None:
        raise ConfigError(
            f"`{text}` is not a host. Write it as example.org, *.example.org or 127.0.0.1:5432, "
            "with no https:// and no path."
        )
    return str(host)


def _path(text: str, base: Path) -> str:
    if text.replace(" ", "").lower() == WORKTREE:
        return WORKTREE
    if not text or "{{" in text:
        raise ConfigError(f'`{text}` is not a path. The only placeholder is "{WORKTREE}", alone.')
    try:
        return str(base / Path(text).expanduser())
    except RuntimeError:
        raise ConfigError(f"`{text}` names no user's home. Write the full path.") from None


def _program(text: str, base: Path) -> str:
    return _path(text, base) if "/" in text or not text else text


def _command_line(value: object, base: Path) -> list[str]:
    try:
        words = value if isinstance(value, list | tuple) else shlex.split(_text(value))
    except ValueError:
        raise ConfigError("a quotation mark is not closed. Close it, or write a list.") from None
    if not words:
        return []
    program, *arguments = map(_text, words)
    beside = ("./", "../", "~/")
    arguments = [_path(each, base) if each.startswith(beside) else each for each in arguments]
    return [_program(program, base), *arguments]


def _env_name(text: str, base: Path) -> str:
    # The value is not repeated in the error: it may be the secret itself.
    if not (found := re.fullmatch(r"\$?\{?([A-Za-z_][A-Za-z0-9_]*)\}?", text)):
        raise ConfigError(
            "expected the name of an environment variable, such as MY_TOKEN. "
            "The value itself goes in `.env`."
        )
    return found[1]


def _url(text: str, base: Path) -> str:
    with suppress(ValueError):
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl().rstrip("/")
    raise ConfigError("expected an address that begins with https:// or http://.")


def _function(text: str, base: Path) -> str:
    if not (found := re.fullmatch(r"(\w+(?:\.\w+)*?)(?:\.py)?:(\w+)", text)):
        raise ConfigError(f"`{text}` names no function. Write it as `module:function`.")
    top = base / found[1].partition(".")[0]
    beside = top.is_dir() or top.with_suffix(".py").is_file()
    reference = f"{found[1]}:{found[2]}"
    return f"{base}/{reference}" if beside else reference


_FORMS = {
    "cron": lambda text, base: read_cron(text),
    "zone": lambda text, base: read_zone(text),
    "function": _function,
    "duration": _duration,
    "size": _size,
    "host": _host,
    "path": _path,
    "program": _program,
    "env": _env_name,
    "url": _url,
}
