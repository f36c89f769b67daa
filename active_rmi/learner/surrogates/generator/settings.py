"""The `[learner.generator]` table."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from active_rmi.data.section import Section

# Jekel et al. (2022). They do not fix the batch, so that is ours.
STUDY = {
    "widest": 512,
    "narrowest": 32,
    "learning_rate": 7e-4,
    "decay": False,
    "frozen": 0.0,
    "epochs": 500,
    "penalty": 1e-4,
    "batch": 128,
    "passes": 8,
    "compile": True,
}


class GeneratorSettings(Section):
    """The defaults are the `small` preset, which trains on a CPU."""

    preset: Literal["small", "study"] = "small"
    widest: int = Field(default=128, ge=1, le=4096)
    narrowest: int = Field(default=16, ge=1, le=4096)
    shared: bool = False
    learning_rate: float = Field(default=5e-3, gt=0, le=1)
    decay: bool = True
    frozen: float = Field(default=0.8, ge=0, le=1)
    steps: int = Field(default=2000, ge=1, le=10**9)
    epochs: int | None = Field(default=None, ge=1, le=10**6)
    refresh: float = Field(default=0.25, gt=0, le=1)
    penalty: float = Field(default=0, ge=0)
    ramp: float = Field(default=0, ge=0, le=1)
    batch: int = Field(default=16, ge=2, le=65_536)
    passes: int = Field(default=1, ge=1)
    workers: int = Field(default=1, ge=1, le=1024)
    mixed_precision: bool = True
    batched: bool | None = None
    compile: bool = False

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        given = {str(key).lower() for key in table}
        preset = next((value for key, value in table.items() if str(key).lower() == "preset"), None)
        defaults = dict(STUDY) if preset == "study" else {}
        if "steps" in given:
            defaults.pop("epochs", None)
        return {key: value for key, value in defaults.items() if key not in given} | table

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.narrowest > self.widest:
            raise ValueError("narrowest must not exceed widest")
        if self.batch % self.all_passes or self.batch < 2 * self.all_passes:
            raise ValueError(f"batch must split into {self.all_passes} equal passes of two frames or more")
        return self

    @property
    def all_passes(self) -> int:
        """Each worker makes the same number of them."""
        return -(-self.passes // self.workers) * self.workers

    def deciding(self) -> dict[str, Any]:
        """All but what only changes how fast the same model is trained."""
        return self.model_dump(exclude={"preset", "workers", "mixed_precision", "batched", "compile"})
