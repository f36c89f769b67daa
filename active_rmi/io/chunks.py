"""Frames as HDF5 chunks: shuffled, deflated and checksummed, so that any HDF5 reader opens them.

The library does that on one core, with zlib. Here it is done on all of them with ISA-L, several times faster.
"""

import math

import h5py
import numpy as np
from isal import isal_zlib

from active_rmi.data.threads import in_threads

FILTERS = {"shuffle": True, "compression": "gzip", "fletcher32": True}
MODULUS = 65_535


def write_frames(file: h5py.File, name: str, values: np.ndarray) -> None:
    chunks = (1, *values.shape[1:])
    stored = file.create_dataset(
        name, values.shape, "<f4", chunks=chunks, fillvalue=np.nan, compression_opts=1, **FILTERS
    )
    packed = [b""] * len(values)

    def pack(start: int, stop: int) -> None:
        planes = np.empty((4, values[0].size), np.uint8)
        for frame in range(start, stop):
            words = np.ascontiguousarray(values[frame], "<f4").view("<u4").ravel()
            for byte, plane in enumerate(planes):
                np.right_shift(words, 8 * byte, out=plane, casting="unsafe")
            deflated = isal_zlib.compress(planes.data, 1)
            packed[frame] = deflated + fletcher32(deflated)

    in_threads(pack, len(values), values.nbytes)
    for frame, chunk in enumerate(packed):
        stored.id.write_direct_chunk((frame, *[0] * (values.ndim - 1)), chunk)


def read_frames(stored: h5py.Dataset, frames: np.ndarray) -> np.ndarray:
    """Damage raises OSError, as in h5py: deflate has a checksum of its own."""
    ours = FILTERS | {"chunks": (1, *stored.shape[1:]), "dtype": "<f4"}
    if any(getattr(stored, name) != value for name, value in ours.items()):  # repacked, and not damaged
        return stored[frames].astype("<f4")
    values = np.empty((len(frames), *stored.shape[1:]), "<f4")
    corner, size = [0] * (stored.ndim - 1), 4 * math.prod(stored.shape[1:])
    into = values.view(np.uint8).reshape(len(frames), -1, 4)

    def unpack(start: int, stop: int) -> None:
        for place in range(start, stop):
            planes = np.frombuffer(isal_zlib.decompress(packed[place][:-4], bufsize=size), np.uint8)
            for byte, plane in enumerate(planes.reshape(4, size // 4)):
                into[place, :, byte] = plane

    try:
        packed = [stored.id.read_direct_chunk((frame, *corner))[1] for frame in frames.tolist()]
        in_threads(unpack, len(frames), values.nbytes)
    except (isal_zlib.error, RuntimeError, ValueError) as error:  # type: ignore[misc]
        raise OSError(f"a frame is damaged: {error}") from error
    return values


def fletcher32(data: bytes) -> bytes:
    """As HDF5 has it: two running sums of big-endian words, in ones' complement."""
    words = np.frombuffer(data + b"\0" * (len(data) % 2), ">u2")
    running = np.cumsum(words, dtype=np.uint64)
    if not running[-1]:
        return bytes(4)
    first, second = ((int(total) - 1) % MODULUS + 1 for total in (running[-1], (running % MODULUS).sum()))
    return (second << 16 | first).to_bytes(4, "little")
