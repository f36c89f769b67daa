import h5py
import numpy as np
import pytest
import xarray

from active_rmi import Campaign, InputError, OutputError, load_config
from active_rmi.data.arrays import read_arrays
from active_rmi.data.output import Output
from active_rmi.io.table import read_points
from active_rmi.simulators.readers import by_name
from active_rmi.workflows.evaluation.held_out import stored_runs

T, Y, X = np.array([0, 0.5, 2]), np.array([3.0, 2.0]), np.arange(12.0)
U = T[:, None, None] + 10 * Y[:, None] + 100 * X
SPACE = {"b": {"low": 0, "high": 1, "units": "cm"}, "q": {"low": 0, "high": 2000}}


def read(folder, **options):
    return read_arrays(by_name.read(folder, Output(), **options))


def ocean(units="K"):
    times = xarray.Variable("Time", T, {"units": "days since 2000-01-01"})
    variables = {
        "u": (("lon", "Time", "lat"), U.transpose(2, 0, 1).copy(), {"units": units}),
        "crs": 0,
        "steps": ("Time", T),
    }
    return xarray.Dataset(variables, {"Time": times, "lat": Y, "lon": X})


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_netcdf_is_read_by_its_dimensions_with_units_packing_and_fills(tmp_path, engine):
    data = ocean()
    data["u"][3, 1, 0] = np.nan
    data.to_netcdf(
        tmp_path / "run.nc",
        engine=engine,
        encoding={"u": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}},
    )
    fields = read(tmp_path)
    assert fields.layout.units == {"u": "K", "t": "days since 2000-01-01"} and fields.layout.names == ("u",)
    np.testing.assert_array_equal(fields["u"], data["u"].transpose("Time", "lat", "lon")[:, ::-1])


def test_netcdf_in_a_file_for_each_time_and_with_a_dimension_of_its_own(tmp_path):
    for frame in range(3):
        ocean().isel(Time=frame).rename(lon="radius").to_netcdf(tmp_path / f"out{frame}.nc")
    with pytest.raises(OutputError, match="u lies along radius"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, fields={"x": "radius", "heat": "u"})["heat"], U[:, ::-1])


def test_a_run_that_blew_up_or_is_in_other_units_is_rejected(tmp_path):
    blown = ocean()
    blown["u"][:, 2] = np.nan
    for index, data in enumerate([ocean(), ocean("degC"), ocean(), blown]):
        data.to_netcdf(tmp_path / f"{index}.nc")
    (tmp_path / "4.nc").write_text("no")
    (tmp_path / "runs.csv").write_text("b,q,folder\n" + "".join(f"0.5,{i},{i}.nc\n" for i in range(5)))
    reasons = " ".join(
        Campaign(tmp_path / "c", {"parameters": SPACE}).import_runs(tmp_path / "runs.csv").rejected.values()
    )
    assert "u is in degC, and that of the other runs in K" in reasons
    assert "non-finite" in reasons and "4.nc is damaged, or is not NetCDF" in reasons


@pytest.mark.parametrize(
    "text",
    [
        "time (us),speed [m/s]\n0,1.5\n0.25,1200\n",
        "\ufeffShot 12 PDV\r\n\r\nTIME;speed;\r\nus;m/s;\r\n0;1,5;\r\n;;\r\n0,25;1200;\r\n",
        "# probe 3\n#  t (us)   speed (m/s)\n 0.0D+00  1.5D+00\n# restart\n 0.0 1.5\n 2.5D-01\t1.2D+03\n",
        'shot,t (us),gap,speed (m/s)\nA,0,,1.5\nA,0.25,,"1,200.0"\n',
        "speed (m/s)\tt (us)\n1.5\t0\nspeed (m/s)\tt (us)\n1200\t0.25\n",
    ],
)
def test_a_trace_as_people_save_it(tmp_path, text):
    (tmp_path / "pdv.txt").write_text(text)
    fields = read(tmp_path)
    assert (fields["t"].tolist(), fields["speed"].tolist()) == ([0, 0.25], [1.5, 1200])
    assert fields.layout.units == {"t": "us", "speed": "m/s"}


def test_columns_with_no_headings_rows_that_fill_a_grid_and_a_bad_row(tmp_path):
    (file := tmp_path / "out.dat").write_text("0 1 2\n1 3 4\n")
    assert by_name.read(tmp_path, Output(fields=["p", "q"]))["q"].tolist() == [2, 4]
    rows = np.column_stack([*(a.ravel() for a in np.meshgrid(T, Y, X, indexing="ij")), U.ravel()])
    np.savetxt(file, np.random.default_rng(0).permutation(rows), header="t y x u")
    np.testing.assert_array_equal(read(tmp_path)["u"], U[:, ::-1])
    file.write_text("t u\n0 1\n\n1 *****\n")
    with pytest.raises(OutputError, match="line 4"):
        read(tmp_path)
    for row in ("0,n/a", "#DIV/0!,1"):
        file.write_text(f"t,u\n{row}\n1,2\n")
        with pytest.raises(OutputError, match="line 2"):
            read(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "%eval_id interface  b   q  response_fn_1\n1  NO_ID  0.12  1500.5  3.1\n",
        "b,q\n1.2D-01,1.5005D+03\n",
        "| b | q |\n|---|--:|\n| 0.12 | 1500.5 |\n",
        "b\t\tq\n0.12\t1500.5\n",
        '"b" "q"\n"1" 0.12 1500.5\n',
        "Points in b q\nb q folder\n0.12 1500.5 run1\n",
        'b,q\n0.12,"1,500.5"\n',
        "b (cm),q [1/cm]\n0.12,1500.5\n",
        "b (cm)  q [1/cm]\n0.12  1500.5\n",
        "b,q\ncm,1/cm\n0.12,1500.5\n",
        "b;q\n-;-\n0,12;1.500,5\n",
    ],
)
def test_a_table_of_points_as_other_programs_write_it(tmp_path, text):
    (tmp_path / "t.txt").write_text(text)
    rows = read_points(tmp_path / "t.txt", load_config({"parameters": SPACE}).space)
    assert [row.params for row in rows] == [{"b": 0.12, "q": 1500.5}]


@pytest.mark.parametrize(
    ("text", "message"),
    [("b (mm),q\n1,2\n", "b in mm, but the config has it in cm"), ("id b q\n0.1 5\n", "cannot show a gap")],
)
def test_a_table_that_could_mislead_is_refused(tmp_path, text, message):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_points(tmp_path / "t.txt", load_config({"parameters": SPACE}).space)


@pytest.mark.parametrize("timed", [False, True])
def test_professors_file_for_each_frame_under_parameters_in_either_order(tmp_path, timed):
    output = {"fields": ["u"], "x": [0, 1], "y": [0, 1]}

    def write(folder, rows):
        folder.mkdir()
        for index, row in enumerate(row + [t] * timed for t in T[:: -1 if timed else 9] for row in rows):
            with h5py.File(folder / f"image{index:06d}.h5", "w") as file:
                file.update(inputs=np.float32(row), fields=U[:1] + sum(row))
        return folder

    Campaign(tmp_path / "c", {"parameters": SPACE, "output": output}).import_runs(
        write(tmp_path / "1", [[0, 1], [1, 4]])
    )
    held_out = stored_runs(tmp_path / "1", load_config({"parameters": SPACE, "output": output}))
    assert [len(run.layout.t) for run in held_out] == [len(T) if timed else 1] * 2
    turned = Campaign(tmp_path / "c", {"parameters": dict(reversed(SPACE.items())), "output": output})
    assert [run.params for run in turned.import_runs(write(tmp_path / "2", [[9, 0.5]])).added] == [
        {"b": 0.5, "q": 9}
    ]
    np.testing.assert_allclose(turned.predict({"q": 9, "b": 0.5})["u"], (U if timed else U[0]) + 9.5)
