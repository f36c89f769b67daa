import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from active_rmi import OutputError
from active_rmi.data.arrays import read_arrays
from active_rmi.data.common_layout import on_own_layout
from active_rmi.data.output import Output
from active_rmi.io.runfile import read_fields, write_run


def plane(t=(0, 0.5, 1), y=(0, 1, 2, 3), x=(0, 2)):
    tt, yy, xx = np.meshgrid(t, y, x, indexing="ij")
    return {"t": t, "y": y, "x": x, "u": 3 * tt + 5 * yy - xx}


@given(st.lists(st.integers(1, 99), unique=True, max_size=6))
def test_uneven_times_are_resampled_exactly_for_a_linear_field(inner):
    wanted = read_arrays(plane())
    uneven = read_arrays(plane(t=[0, *sorted(np.array(inner) / 100), 1], y=[-1, 0.3, 4]))
    np.testing.assert_allclose(uneven.resampled(wanted.layout).values, wanted.values, atol=1e-5)


def test_a_short_run_is_never_extrapolated():
    with pytest.raises(OutputError, match=r"t covers 0 to 0\.9, but 0 to 1 is needed"):
        read_arrays(plane(t=[0, 0.9])).resampled(read_arrays(plane()).layout)


def test_a_short_first_run_cannot_shorten_the_declared_times():
    output = Output(t=(0, 1))
    short = read_arrays(plane(t=[0, 0.5]), output)
    with pytest.raises(OutputError, match="t covers"):
        on_own_layout(short.layout, output)


def test_a_falling_axis_is_turned_round():
    np.testing.assert_array_equal(read_arrays(plane(y=(3, 2, 1, 0))).values, read_arrays(plane()).values)


def test_the_config_gives_the_grid_that_the_arrays_lack():
    fields = read_arrays({"u": np.zeros((3, 4))}, Output(t=(0, 2), x=(0, 1)))
    assert fields["t"].tolist() == [0, 1, 2]
    assert fields["x"].tolist() == [0.125, 0.375, 0.625, 0.875]
    assert fields["u"].shape == (3, 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"u": np.full((3, 4, 2), np.inf)}, "u has 24 non-finite"),
        ({"u": np.ma.masked_all((3, 4, 2))}, "u has 24 non-finite"),
        ({"u": np.zeros((3, 2, 4))}, r"u has shape \(3, 2, 4\), but \(t, y, x\) is \(3, 4, 2\)"),
        ({"u": np.zeros((3, 4, 2), complex)}, "not an array of real numbers"),
        ({"y": [0, 1, 1, 2]}, "no value repeated"),
        ({"x": None}, "has no x"),
    ],
)
def test_unusable_output_is_named(change, message):
    with pytest.raises(OutputError, match=message):
        read_arrays(plane() | change)


@pytest.mark.parametrize(
    ("arrays", "shape"),
    [(plane(), (3, 1, 4, 2)), ({"t": [0, 1], "x": [0, 1, 2], "u": np.eye(2, 3)}, (2, 1, 3))],
)
def test_a_file_has_professors_layout_and_the_exact_parameters(tmp_path, arrays, shape):
    fields, params = read_arrays(arrays), {"b": 0.1, "n": 3}
    write_run(tmp_path / "run.h5", params, fields, {"u": "cm/µs"})
    with h5py.File(tmp_path / "run.h5", locking=False) as file:
        assert (file["fields"].shape, file["fields"].dtype) == (shape, np.float32)
        np.testing.assert_array_equal(file["inputs"], np.float32([[0.1, 3, t] for t in arrays["t"]]))
        assert list(file.attrs["field_units"]) == ["cm/µs"]
        assert file["parameters"][:].tolist() == [0.1, 3]
    np.testing.assert_array_equal(read_fields(tmp_path / "run.h5", np.array([1])).values, fields.values[[1]])
    assert [file.name for file in tmp_path.iterdir()] == ["run.h5"]
