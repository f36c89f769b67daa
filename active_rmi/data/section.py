"""The base of every table in a config file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    """Refuses unknown keys, and takes known ones in any letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        folded = {str(key).lower(): value for key, value in table.items()}
        if len(folded) < len(table):
            raise ValueError("a key is given twice, in different letter case")
        return folded
