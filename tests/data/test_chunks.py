import h5py
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from active_rmi.io.chunks import fletcher32, read_frames, write_frames


def in_memory():
    return h5py.File("memory", "w", driver="core", backing_store=False)


@given(st.binary(min_size=1, max_size=2000))
@example(bytes(6))
@example(b"\xff\xff" * 3)  # both sums are multiples of the modulus
@example(b"\xff" * 1_000_001)
def test_the_checksum_is_hdf5s(data):
    with in_memory() as file:
        stored = file.create_dataset("d", data=np.frombuffer(data, "u1"), chunks=len(data), fletcher32=True)
        stored.flush()
        assert stored.id.read_direct_chunk((0,))[1] == data + fletcher32(data)


@given(arrays(np.float32, array_shapes(min_dims=3, max_dims=4)))
@example(np.random.default_rng(0).random((9, 2, 300, 200), np.float32)[:, ::-1])  # enough for threads
def test_hdf5_and_we_read_what_the_other_wrote(values):
    with in_memory() as file:
        write_frames(file, "ours", values)
        theirs = file.create_dataset_like("theirs", file["ours"])
        theirs[:] = values
        theirs.flush()
        np.testing.assert_array_equal(file["ours"][:], values)
        np.testing.assert_array_equal(read_frames(theirs, np.arange(len(values))[::2]), values[::2])


def test_a_flipped_bit_is_found():
    with in_memory() as file:
        write_frames(file, "d", np.random.default_rng(0).random((2, 1, 500), np.float32))
        chunk = bytearray(file["d"].id.read_direct_chunk((1, 0, 0))[1])
        chunk[100] ^= 4
        file["d"].id.write_direct_chunk((1, 0, 0), bytes(chunk))
        with pytest.raises(OSError, match="damaged"):
            read_frames(file["d"], np.arange(2))


def test_a_file_that_was_repacked_is_still_read():
    values = np.random.default_rng(0).random((4, 2, 5), np.float32)
    with in_memory() as file:
        for name, packing in {"plain": {}, "other": {"chunks": (2, 1, 5), "compression": "lzf"}}.items():
            stored = file.create_dataset(name, data=values, **packing)
            np.testing.assert_array_equal(read_frames(stored, np.array([1, 3])), values[[1, 3]])
