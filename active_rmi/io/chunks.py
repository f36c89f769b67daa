"""Frames as HDF5 chunks: shuffled, deflated and checksummed, so that any HDF5 reader opens them.

The library does that on one core, with zlib. Here it is done on all of them with ISA-L, several times faster.
"""

import math

import h5py
import numpy as np
from isal import isal_zlib

from active_rmi.data.threads import in_threads

FILTERS = {"shuffle": True, "compression": "gzip", "compression_opts": 1, "fletcher32": True}
PIPELINE = [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_FLETCHER32]
SMALL_FRAME, CHUNK_BYTES = 512, 65_536  # frames of fewer bytes, as in a trace, share a chunk
MODULUS = 65_535


def write_frames(file: h5py.Group, name: str, values: np.ndarray) -> int:
    """Store float32 or float64 frames, and return a checksum of them."""
    kind, width = values.dtype.newbyteorder("<"), values.itemsize
    together = 1 if values[0].nbytes >= SMALL_FRAME else min(len(values), CHUNK_BYTES // values[0].nbytes)
    stored = file.create_dataset(
        name, values.shape, kind, chunks=(together, *values.shape[1:]), fillvalue=np.nan, **FILTERS
    )
    if together > 1:
        stored[:] = values
        return isal_zlib.crc32(values.tobytes())
    packed = [b""] * len(values)

    def pack(start: int, stop: int) -> None:
        planes = np.empty((width, values[0].size), np.uint8)
        for frame in range(start, stop):
            words = np.ascontiguousarray(values[frame], kind).view(f"<u{width}").ravel()
            for byte, plane in enumerate(planes):
                np.right_shift(words, 8 * byte, out=plane, casting="unsafe")
            deflated = isal_zlib.compress(planes.data, 1)
            packed[frame] = deflated + fletcher32(deflated)

    in_threads(pack, len(values), values.nbytes)
    for frame, chunk in enumerate(packed):
        stored.id.write_direct_chunk((frame, *[0] * (values.ndim - 1)), chunk)
    return isal_zlib.crc32(b"".join(chunk[-8:] for chunk in packed))  # each ends in two checksums of its own


def read_frames(stored: h5py.Dataset, frames: np.ndarray) -> np.ndarray:
    """The frames at rising indices. Damage raises OSError, as in h5py: deflate has a checksum of its own."""
    settings, width = stored.id.get_create_plist(), stored.dtype.itemsize
    pipeline = [settings.get_filter(index)[0] for index in range(settings.get_nfilters())]
    if pipeline != PIPELINE or stored.chunks != (1, *stored.shape[1:]) or stored.dtype not in ("<f4", "<f8"):
        return _by_hdf5(stored, frames)
    values = np.empty((len(frames), *stored.shape[1:]), stored.dtype)
    corner, size = [0] * (stored.ndim - 1), width * math.prod(stored.shape[1:])
    into = values.view(np.uint8).reshape(len(frames), -1, width)

    def unpack(start: int, stop: int) -> None:
        for place in range(start, stop):
            planes = np.frombuffer(isal_zlib.decompress(packed[place][:-4], bufsize=size), np.uint8)
            for byte, plane in enumerate(planes.reshape(width, -1)):
                into[place, :, byte] = plane

    try:
        skipped, packed = zip(
            *(stored.id.read_direct_chunk((f, *corner)) for f in frames.tolist()), strict=True
        )
        if any(skipped):  # HDF5 may leave a filter out of a chunk
            return _by_hdf5(stored, frames)
        in_threads(unpack, len(frames), values.nbytes)
    except (isal_zlib.error, RuntimeError, ValueError) as error:  # type: ignore[misc]
        raise OSError(f"a frame is damaged: {error}") from error
    return values


def _by_hdf5(stored: h5py.Dataset, frames: np.ndarray) -> np.ndarray:
    # Small frames are slow to pick out singly.
    small = stored.dtype.itemsize * math.prod(stored.shape[1:]) < SMALL_FRAME
    values = stored[:][frames] if small else stored[frames]
    return values.astype(np.result_type(values.dtype.newbyteorder("="), np.float32), copy=False)


def fletcher32(data: bytes) -> bytes:
    """As HDF5 has it: two running sums of big-endian words, in ones' complement."""
    words = np.frombuffer(data + b"\0" * (len(data) % 2), ">u2")
    running = np.cumsum(words, dtype=np.uint64)
    if not running[-1]:
        return bytes(4)
    first, second = ((int(total) - 1) % MODULUS + 1 for total in (running[-1], (running % MODULUS).sum()))
    return (second << 16 | first).to_bytes(4, "little")
