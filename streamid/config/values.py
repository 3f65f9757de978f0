"""Turns a config file's text into the kinds of value that the settings take, as people type them."""

import math
from typing import Any

from msgspec import inspect

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def typed(value: Any, kind: inspect.Type, key: str = "") -> Any:
    """Raises ValueError. Whatever it does not recognise passes through, for the schema to refuse."""
    if isinstance(kind, inspect.UnionType):
        kind = next(each for each in kind.types if not isinstance(each, inspect.NoneType))
    match kind, value:
        case inspect.StructType(), dict():
            kinds = {field.name: field.type for field in kind.fields}
            for name in value:
                if name not in kinds:
                    raise ValueError(f"unknown key `{key}{name}`; the keys here are {', '.join(kinds)}")
            # An empty value, such as a section whose lines are all commented out, keeps its default.
            return {name: typed(each, kinds[name], f"{key}{name}.") for name, each in value.items() if each is not None}
        case inspect.VarTupleType(), str() | dict():
            return typed([value], kind, key)
        case inspect.VarTupleType(), list():
            return [typed(each, kind.item_type, key) for each in value]
        case inspect.BoolType(), str():
            return _BOOLEANS.get(value.lower(), value)
        case inspect.FloatType() | inspect.IntType(), str():
            return _number(value, key[:-1])
        case inspect.LiteralType(), str() if value not in kind.values:
            raise ValueError(f"`{key[:-1]}` must be one of {', '.join(map(str, kind.values))}, not {value!r}")
    return value


def _number(text: str, key: str) -> float:
    for kind in (int, float):
        try:
            if math.isfinite(number := kind(text)):
                return number
        except ValueError, OverflowError:
            pass
    raise ValueError(f"`{key}` must be a plain number, such as 20 or 0.05, with no unit or % sign, not {text!r}")
