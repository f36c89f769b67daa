"""How the kernels are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numpy import float32 as f32

# Without "nnan" and "ninf", so that a run that blows up is still caught and never indexes out of bounds.
FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": FAST_MATH}
INLINE_OPTIONS: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
kernel: Callable[[Any], Any] = numba.njit(**OPTIONS, cache=True, nogil=True)
inlined: Callable[[Any], Any] = numba.njit(**OPTIONS, **INLINE_OPTIONS)

# A Python literal would promote the arithmetic around it to double precision.
ZERO, HALF, ONE, TWO, THREE = f32(0), f32(0.5), f32(1), f32(2), f32(3)

# numba's cache watches only a kernel's own file. Put in an argument's type, this covers those it inlines.
_INLINED_FILES = ("compiling.py", "constitutive.py", "particles.py", "quad.py")
SOURCE_CHECKSUM = zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in _INLINED_FILES))
