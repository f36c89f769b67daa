"""What physicists open: NetCDF, ParaView's series, xarray, DataFrames, and a notebook."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import pyvista
import toys
import xarray
from helpers import COMMAND, TOYS, WAVE, told, toy_file

from active_rmi import Campaign, InputError, OutputError, load_config, write_fields
from active_rmi.data.arrays import read_arrays
from active_rmi.testing import problems
from active_rmi.workflows.exchange.entries import read_output

POINT = {"a": 1.3, "k": 2.2}


@pytest.mark.parametrize("problem", problems.PROBLEMS)
@pytest.mark.parametrize("suffix", [".nc", ".pvd"])
def test_a_run_of_any_kind_reads_back_as_it_was_written(tmp_path, problem, suffix):
    run, file = read_arrays(problem(POINT)), tmp_path / f"run{suffix}"
    if suffix == ".pvd" and not run.layout.domain.shape:
        with pytest.raises(InputError, match="no space for ParaView"):
            write_fields(file, run)
        return
    write_fields(file, run, params=POINT, units={"u": "m/s"})
    back = read_arrays(read_output(file, Campaign(tmp_path / "c", {"parameters": WAVE}).config))
    assert back.layout.domain == run.layout.domain and back.layout.units == {"u": "m/s"}
    for name in (*run.layout.names, *run.layout.arrays):
        np.testing.assert_array_equal(back[name], run[name])
    np.testing.assert_array_equal(read_arrays(run.to_xarray()).values, run.values)


def test_a_prediction_opens_in_xarray_and_paraview_with_its_std_and_is_no_run(cli, tmp_path):
    campaign = told(tmp_path / "c", problems.plane, 8)
    prediction = campaign.predict(POINT)
    assert not cli("predict", "a=1.3", "k=2.2", "--dir", "c", "-o", "p.nc", "-o", "p.pvd").code
    with xarray.open_dataset(tmp_path / "p.nc") as written:
        xarray.testing.assert_identical(written, prediction.to_xarray())
        assert written["u_std"].dims == ("t", "y", "x") and written.attrs["k"] == 2.2
    series = pyvista.get_reader(tmp_path / "p.pvd")
    series.set_active_time_point(2)
    np.testing.assert_array_equal(series.time_values, problems.T)
    np.testing.assert_array_equal(series.read()[0]["u_std"], prediction.std[2, 0].ravel())
    for name in ("p.nc", "p.pvd"):
        with pytest.raises(OutputError, match="is a prediction"):
            read_output(tmp_path / name, campaign.config)
    assert not cli("predict", "a=1.3", "k=2.2", "--dir", "c", "--times", "0.5", "-o", "p.pvd").code
    assert len(list((tmp_path / "p_frames").iterdir())) == 1


def test_runs_are_a_dataframe_that_serves_as_points_and_summaries_are_short(tmp_path):
    campaign = told(tmp_path, problems.line, 5)
    campaign.tell(POINT, failure="it tangled")
    table = campaign.to_dataframe()
    assert table["failure"].dropna().tolist() == ["it tangled"] and (table["state"] == "completed").sum() == 5
    predictions = list(campaign.predict_many(table))
    assert [p.params for p in predictions] == table[["a", "k"]].to_dict("records")
    assert "5 runs completed, 1 failed" in repr(campaign) and len(repr(campaign.status())) < 200
    assert re.fullmatch(
        r"<Prediction at a = .*: u; 4 times from 0 to 1; a grid in x \(8\); .*>", repr(predictions[0])
    )


def test_a_function_from_a_notebooks_cell_is_the_simulator_and_an_edit_is_noticed(tmp_path):
    cells = [
        "import numpy as np, scipy.special\nfrom math import tau\nfrom active_rmi import Campaign",
        f"X, space = np.linspace(0, 1, 9), {WAVE}",
        "def shape(k, gain=tau):\n    return gain * scipy.special.erf(k * X)",
        "def simulate(p, workdir):\n    return {'x': X, 'u': np.array([p['a'] * v for v in shape(p['k'])])}",
        "def config(): return {'parameters': space, 'simulator': {'function': simulate}}",
        "def run(n): Campaign('c', config()).run(n, executor='local')",
        "run(2)",
        "X = 2 * X",
        "run(3)",
        "X = open('/dev/null')",
        "run(3)",
    ]
    script = f"""
import IPython, json
shell = IPython.InteractiveShell.instance()
print(json.dumps([str(shell.run_cell(cell, store_history=True).error_in_exec) for cell in {cells!r}]))"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env={"IPYTHONDIR": str(tmp_path / "ipython")},
    )
    errors = json.loads(done.stdout.splitlines()[-1])
    assert (
        errors[:8] == ["None"] * 8
        and "simulator.code: edited" in errors[8]
        and "X is a TextIOWrapper" in errors[10]
    )
    assert (
        Campaign.open(tmp_path / "c").run(3, executor="local").status.completed == 3
    )  # with the notebook gone


def test_a_function_from_the_users_own_module_is_named_by_its_file():
    config = load_config({"parameters": WAVE, "simulator": {"function": toys.wave}})
    assert (config.simulator.function, config.simulator.code) == (f"{TOYS}:wave", None)


@pytest.mark.slow
def test_a_parameter_whose_bounds_are_equal_is_held_there_by_every_command(cli, tmp_path):
    config = toy_file(tmp_path)
    config.write_text(config.read_text().replace("low = 1, high = 2,", "low = 1.5, high = 1.5,"))
    (tmp_path / "q.py").write_text("def top(fields):\n    return fields['height'][-1, 0, 5]\n")
    assert not cli("loop", "--budget", 7, "--config", config, "--dir", "c", "--executor", "local").code
    for command in (
        "predict a=1.5 k=2 -o p.h5",
        "report",
        "sensitivity -q q.py:top",
        "optimize -q q.py:top --confirm 1",
        "export-model -o m",
    ):
        assert not (done := cli(*command.split(), "--dir", "c")).code, done.err
    campaign = Campaign.open(tmp_path / "c")
    assert set(campaign.to_dataframe()["a"]) == {1.5} and campaign.predict({"a": 1.6, "k": 2}).warnings
    assert not cli("simulate", "a=1.5", "k=2", "--config", config, "-o", "r.h5").code
    found = json.loads(cli("invert", "r.h5", "--frame", 3, "--dir", "c", "--json").out)["answers"][0]
    assert found["params"] == pytest.approx({"a": 1.5, "k": 2}, rel=0.01)


@pytest.mark.slow
def test_the_finite_element_tutorial_runs_as_written(tmp_path):
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text()
    for line in re.findall(r"^active-rmi ([^#\n]*)", page.partition("\n## Reading")[0], re.M):
        subprocess.run([*COMMAND, *shlex.split(line)], cwd=tmp_path, check=True)
    predicted, simulated = (
        pyvista.get_reader(tmp_path / f"{name}.pvd") for name in ("predicted", "simulated")
    )
    for series in (predicted, simulated):
        series.set_active_time_value(0.5)
    guess, truth = predicted.read()[0], simulated.read()[0]["temperature"]
    assert np.abs(guess["temperature"] - truth).mean() < 0.01 * np.ptp(truth)
    assert guess["temperature_std"].min() > 0 and guess.field_data["temperature_units"][0] == "K"
