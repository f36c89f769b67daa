"""Conservation laws: ∂(density)/∂t + ∇·(flux) = 0."""

from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from active_rmi.data.expression import Expression
from active_rmi.data.fields import Layout
from active_rmi.data.section import Section
from active_rmi.errors import InputError

VELOCITIES = ("velocity_x", "velocity_y", "velocity_z")


def _parses(text: str) -> str:
    Expression(text)
    return text


Formula = Annotated[str, AfterValidator(_parses), Field(coerce_numbers_to_str=True)]


class Law(Section):
    """Expressions in the fields, their roles and the parameters."""

    density: Formula
    flux_x: Formula = "0"
    flux_y: Formula = "0"
    flux_z: Formula = "0"


MASS = {"density": "density"} | {f"flux_{axis}": f"density * velocity_{axis}" for axis in "xyz"}


class Laws:
    """Those that are declared, and that of mass wherever fields have its roles.

    Attributes:
        names: One for each law.
    """

    def __init__(
        self,
        declared: Mapping[str, Law],
        layout: Layout,
        roles: Mapping[str, str],
        parameters: Collection[str],
    ) -> None:
        dimensions = layout.domain.dimensions
        self._fields = {name: index for index, name in enumerate(layout.names)}
        self._fields |= {role: self._fields[name] for role, name in roles.items()}
        # These are zero, so one law serves in any number of dimensions.
        self._absent = VELOCITIES[dimensions:]
        has_mass = dimensions and {"density", *VELOCITIES[:dimensions]} <= set(roles)
        laws = ({"mass": Law(**MASS)} if has_mass else {}) | dict(declared)
        self.names = list(laws)
        self._terms = [
            list(map(Expression, (law.density, law.flux_x, law.flux_y, law.flux_z)[: 1 + dimensions]))
            for law in laws.values()
        ]
        known = [*self._fields, *parameters]
        for name, terms in zip(laws, self._terms, strict=True):
            if unknown := set().union(*(term.names for term in terms)) - {*known, *self._absent}:
                raise InputError(
                    f"physics.laws.{name}: {min(unknown)!r} is no field or parameter. "
                    f"There are {', '.join(known)}."
                )

    def __call__(self, fields: Any, params: Mapping[str, Any], library: ModuleType = np) -> Any:
        """Each law's density, and then its fluxes along x, y and z as far as the domain has those.

        Args:
            fields: (fields, ...), as float64 of `library`, which is NumPy or torch.
            params: Each parameter's value, or values that broadcast with a field.

        Returns:
            (laws, 1 + dimensions, ...)
        """
        zero = library.zeros_like(fields[0])
        values = dict.fromkeys(self._absent, zero) | {name: value + zero for name, value in params.items()}
        values |= {name: fields[index] for name, index in self._fields.items()}
        with np.errstate(all="ignore"):
            rows = [library.stack([term(values, library) + zero for term in law]) for law in self._terms]
        return library.nan_to_num(library.stack(rows), nan=0.0, posinf=0.0, neginf=0.0)
