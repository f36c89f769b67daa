import h5py
import numpy as np
import pytest
import toys
from helpers import WAVE

from active_rmi import OutputError, load_config
from active_rmi.data.arrays import read_arrays
from active_rmi.data.common_layout import on_own_layout
from active_rmi.data.output import Output
from active_rmi.io.professor import read_file, read_point, run_files
from active_rmi.io.runfile import write_run

SPACE = load_config({"parameters": WAVE}).space
NAMED = Output(fields=["height", "slope"], x=(0, 2), y=(0, 1))
INPUTS = np.array([[1.1, 3.14, 0.0], [1.1, 3.14, 0.7]], np.float32)
FIELDS = np.arange(2 * 2 * 3 * 4, dtype=np.float32).reshape(2, 2, 3, 4)


def read_professor(file, space, output):
    params, fields = read_point(file, space)[0], read_arrays(read_file(file, output), output)
    return params, fields.resampled(on_own_layout(fields.layout, output))


def bare(file, **datasets):
    with h5py.File(file, "w") as target:
        target.update({"inputs": INPUTS, "fields": FIELDS} | datasets)
    return file


def test_a_bare_file_takes_names_and_grid_from_the_config(tmp_path):
    params, fields = read_professor(bare(tmp_path / "run.h5"), SPACE, NAMED)
    assert params == {"a": 1.1, "k": 3.14}
    assert (fields["t"].tolist(), fields["x"].tolist()) == ([0, 0.7], [0.25, 0.75, 1.25, 1.75])
    np.testing.assert_array_equal(fields["slope"], FIELDS[:, 1])


def test_our_own_file_keeps_exact_parameters_in_any_order(tmp_path):
    point = {"k": np.pi, "a": 4 / 3}
    written = read_arrays(toys.wave(point))
    write_run(tmp_path / "run.h5", point, written, {})
    params, fields = read_professor(tmp_path / "run.h5", SPACE, Output(fields=["slope"]))
    assert list(params.items()) == [("a", 4 / 3), ("k", np.pi)]
    np.testing.assert_array_equal(fields.values[:, 0], written["slope"])


@pytest.mark.parametrize(
    ("datasets", "output", "reason"),
    [
        ({"inputs": INPUTS[:, 1:]}, NAMED, "2 columns, but needs a, k and time"),
        ({"inputs": INPUTS[0]}, NAMED, r"inputs has shape \(3,\)"),
        ({"inputs": INPUTS * [[1], [2]]}, NAMED, "parameters change between frames"),
        ({"fields": FIELDS[:1]}, NAMED, "not .2 frames"),
        ({"fields": FIELDS[:, :1]}, NAMED, "1 fields, but the names are height, slope"),
        ({"fields": FIELDS * np.nan}, NAMED, "non-finite"),
        ({}, Output(), "output.fields"),
        ({}, Output(fields=["height", "slope"], x=(0, 1)), "set output.y"),
    ],
)
def test_an_unusable_file_gives_its_reason(tmp_path, datasets, output, reason):
    with pytest.raises(OutputError, match=reason):
        read_professor(bare(tmp_path / "run.h5", **datasets), SPACE, output)


def test_files_come_in_natural_order_with_those_that_the_list_names(tmp_path):
    for name in ("run_10.h5", "run_9.H5", "._run_9.h5", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "filelist.txt").write_text("run_10.h5 0\r\nrun_10.h5 1\r\n\r\nsub/run 1.h5 0\r\n")
    assert run_files(tmp_path) == [tmp_path / name for name in ("run_9.H5", "run_10.h5", "sub/run 1.h5")]
