"""Checked documents that users write or store (scenarios, hierarchies, agents), and their one-line errors."""

import difflib
import json
import tomllib
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from .errors import InputError


class Model(BaseModel):
    """A frozen table of finite values that refuses a mistyped key and names the nearest valid one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                nearest = difflib.get_close_matches(str(key).lower(), known, 1, cutoff=0)
                raise ValueError(f"unknown key {key!r}; the nearest valid one is {nearest[0]!r}")
        return table


Document = TypeVar("Document", bound=Model)


def from_toml(model: type[Document], text: str, source: object) -> Document:
    return validate(model, _decode(tomllib.loads, "TOML", text, source), source)


def from_json(model: type[Document], text: str, source: object) -> Document:
    return validate(model, _decode(json.loads, "JSON", text, source), source)


def _decode(loads: Callable[[str], Any], language: str, text: str, source: object) -> Any:
    try:
        return loads(text)
    except ValueError as error:
        raise InputError(source, f"not valid {language}: {error}") from None
    except RecursionError:
        raise InputError(source, "nested too deeply") from None


def validate(model: type[Document], table: Any, source: object) -> Document:
    """The table as a model, or an InputError with the place and cause of its first fault. Lists count from 1."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["type"] != "value_error":  # pydantic's own words
            given = f", not {fault['input']!r:.60}" if isinstance(fault["input"], str | int | float) else ""
            cause = cause[0].lower() + cause[1:] + given
        raise InputError(source, cause, place.lstrip(".")) from None
