"""The `[constraints]` table."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from active_rmi import plugins
from active_rmi.config.notebook import CELL, with_source
from active_rmi.config.values import Plugin
from active_rmi.data.expression import Condition
from active_rmi.data.section import Section
from active_rmi.errors import InputError

_parsed = cache(Condition)


class ConstraintSettings(Section):
    """A condition on the parameters, or a function that takes a point and says whether it is allowed."""

    expression: str | None = None
    function: Plugin | None = None
    code: str | None = None  # defines a function that was given as itself

    @model_validator(mode="before")
    @classmethod
    def _as_table(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"function" if ":" in given and not set(given) & set("<>=") else "expression": given}
        table = {"function": given} if callable(given) and not isinstance(given, cls) else given
        return with_source(table) if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.expression is None) == (self.function is None):
            raise ValueError('give a condition, such as "b + q <= 1", or a function as file.py:name')
        if self.expression is not None:
            Condition(self.expression)
        return self

    def __call__(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        count = len(next(iter(columns.values())))
        if self.function is None:
            return np.broadcast_to(_parsed(self.expression or "").holds(columns), count)
        name = plugins.short_name(self.function)
        if self.function.startswith(f"{CELL}:"):
            function = plugins.load_code(self.code or "", self.function.rpartition(":")[2])
        else:
            function = plugins.load(self.function, "constraints")
        met = np.empty(count, bool)
        for index, values in enumerate(zip(*(own.tolist() for own in columns.values()), strict=True)):
            point = dict(zip(columns, values, strict=True))
            try:
                verdict = function(point)
            except Exception as error:
                raise InputError(f"The constraint {name} failed at {point}: {error!r}") from error
            if not isinstance(verdict, bool | np.bool_):
                raise InputError(f"The constraint {name} must return True or False, but gave {verdict!r}.")
            met[index] = verdict
        return met

    def __str__(self) -> str:
        return self.expression or plugins.short_name(self.function or "")
