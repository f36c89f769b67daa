"""Four single-precision numbers in one vector register, for numba kernels.

A node's channels are read and written together. The compiler does not find that by itself, because
neighbouring particles may write to the same node.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

Quad = Any  # supports a + b, a - b, float32 * a, and the functions below
WIDTH = 4
VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
LANE = ir.IntType(32)
# Callers leave out the typing context that the definitions take first, which mypy cannot follow.
intrinsic: Callable[[Any], Any] = extending.intrinsic


class QuadType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Quad")


QUAD = QuadType()
register_model(QuadType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, VECTOR))


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(VECTOR, None)
    for position, value in enumerate(values):
        vector = builder.insert_element(vector, value, LANE(position))
    return vector


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, VECTOR.as_pointer()), [args[1]])


@intrinsic
def quad(_typing: Any, first: Any, second: Any, third: Any) -> Any:
    """Three numbers and a zero."""
    return QUAD(*[types.float32] * 3), lambda _context, builder, _signature, args: _vector(builder, args)


@intrinsic
def channel(_typing: Any, value: Any, position: Any) -> Any:
    return types.float32(
        QUAD, types.int32
    ), lambda _context, builder, _signature, args: builder.extract_element(*args)


@intrinsic
def load(_typing: Any, array: Any, position: Any) -> Any:
    """The quad at `position`, counted in quads, in a contiguous float32 array. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return QUAD(array, types.int64), generate


@intrinsic
def store(_typing: Any, array: Any, position: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.int64, QUAD), generate


def _define(operation: Callable[..., Any], instruction: str, left_type: Any) -> None:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        left = args[0] if left_type == QUAD else _vector(builder, [args[0]] * WIDTH)
        return getattr(builder, instruction)(left, args[1], flags=["contract"])

    type_callable(operation)(
        lambda _context: lambda left, right: QUAD if (left, right) == (left_type, QUAD) else None
    )
    lower_builtin(operation, left_type, QUAD)(generate)


_define(operator.add, "fadd", QUAD)
_define(operator.sub, "fsub", QUAD)
_define(operator.mul, "fmul", types.float32)
