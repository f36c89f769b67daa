import json

import h5py
import numpy as np
import pytest
import toys
from answers import exact
from helpers import FRONT, TOYS

from active_rmi import InputError, invert
from active_rmi.data.arrays import read_arrays
from active_rmi.data.domain import Grid
from active_rmi.data.fields import Layout
from active_rmi.data.observation import observe
from active_rmi.io.observation_files import read_mask, read_observed
from active_rmi.io.runfile import write_run

TRUTH, TIME = {"a": 1.37, "c": 0.6}, 0.43
GRID = Layout(("rho", "p"), np.arange(2.0), Grid(x=np.arange(3.0), y=np.array([10.0, 20.0])))
CELLS = np.array([[1.5, 2, 3], [4, np.nan, -6]])


def frame(noise=0.0, params=TRUTH, seed=0, **grid):
    output, rng = exact.bump(params, t=np.array([TIME]), **grid), np.random.default_rng(seed)
    return {name: output[name][0] + noise * rng.normal(size=len(output["x"])) for name in ("u", "ramp")}


def test_a_noisy_masked_frame_gives_its_parameters_time_and_noise(bumps):
    observed = frame(0.01)
    observed["u"][:10] = np.nan
    result = invert(bumps, observed, mask=np.arange(60) % 7 == 0)
    (answer,) = result.answers
    assert (result.explained, result.cells) == (True, 94)
    assert (answer.params, answer.time) == (pytest.approx(TRUTH, abs=0.01), pytest.approx(TIME, abs=0.02))
    assert result.noise == pytest.approx({"u": 0.01, "ramp": 0.01}, rel=0.35)
    assert 0.001 < np.ptp(answer.ranges["a"]) < 0.02


def test_both_answers_are_given_where_there_are_two(cli, bumps):
    np.save("u.npy", frame(0.01)["u"])
    asked = ["invert", "u.npy", "--field", "U", "--dir", bumps.folder]
    answers = json.loads(cli(*asked, "--json").out)["answers"]
    assert sorted(answer["params"]["c"] for answer in answers) == pytest.approx([-0.6, 0.6], abs=0.03)
    text = cli(*asked, "c=-0.6", "--time", TIME, "--noise", 0.01).out
    assert "One answer explains the 60 observed values" in text


def test_what_the_frame_cannot_tell_is_left_open(bumps):
    (answer,) = invert(bumps, frame(0.01), fields="ramp").answers
    assert answer.time_range == pytest.approx((0.05, 0.95), abs=0.02)
    assert "The time is not determined by this observation." in answer.warnings
    assert answer.params == pytest.approx(TRUTH, abs=0.01)


def test_nothing_explains_a_frame_from_elsewhere(cli, bumps):
    np.savez("waves.npz", u=frame(0.01)["u"] + 0.3 * np.sin(20 * exact.X))
    assert "Nothing in this campaign explains" in cli("invert", "waves.npz", "--dir", bumps.folder).out
    assert not invert(bumps, frame(0.01, {"a": 2.6, "c": 0.6}), time=TIME).explained


def test_a_range_under_known_noise_is_that_of_linear_regression(bumps):
    x = np.linspace(-0.2, 0.9, 12)  # another grid, which leaves the campaign's
    observed = frame(0.2, x=x) | {"x": x}
    (answer,) = invert(bumps, observed, fields="ramp", known={"c": 0.6}, time=TIME, noise=0.2).answers
    inside = (observed["ramp"] - 0.6 * x)[2:]
    assert answer.ranges["a"] == pytest.approx(
        inside.mean() + 1.645 * 0.2 / 10**0.5 * np.array([-1, 1]), abs=0.005
    )
    assert (answer.ranges["c"], answer.time_range) == ((0.6, 0.6), (TIME, TIME))


def test_an_integer_and_a_logarithm_are_recovered(tmp_path):
    parameters = {
        "n": {"low": 1, "high": 400, "integer": True},
        "rate": {"low": 0.01, "high": 100, "scale": "log"},
    }
    campaign = exact.told(tmp_path, exact.stairs, 12, {"parameters": parameters})
    answer = invert(campaign, exact.stairs({"n": 173, "rate": 3})["u"][0]).answers[0]
    assert answer.params == {"n": 173, "rate": pytest.approx(3, rel=0.3)}


@pytest.mark.slow
def test_ranges_allow_for_the_error_of_a_local_model_in_two_dimensions(tmp_path):
    simulator = {"function": f"{TOYS}:front", "initial_state": f"{TOYS}:front_start"}
    campaign = exact.told(tmp_path, toys.front, 16, {"parameters": FRONT, "simulator": simulator})
    rng, held = np.random.default_rng(1), []
    for params in map(campaign.config.space.from_unit, rng.random((5, 3))):
        result = invert(campaign, {"density": toys.front(params)["density"][4]})
        answer = result.answers[0]
        assert result.explained
        assert np.ptp(answer.ranges["k"]) < 1
        held += [low <= params[name] <= high for name, (low, high) in answer.ranges.items()]
    assert sum(held) >= 11


def read(file, names=("rho",), at=None):
    arrays, at = read_observed(file, GRID, at)
    return observe(arrays, GRID, names, at)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,3\n4,,-6\n",
        "\ufeffShot 12\r\n;;\r\n1,5;2;3\r\n4;#N/A;−6\r\n;;\r\n",
        "# density\n 1.5  2 3e0 \n4 NaN -6\n",
        "0,1,2\n1.5,2,3\n4,,-6\n",
        ",0,1,2\n0,1.5,2,3\n1,4,,-6\n",
        "y\\x\t0\t1\t2\n20\t4\tnan\t-6\n10\t1.5\t2\t3\n",
        "X (cm),y,Rho [g/cc],note\n-,-,-,\n0,10,1.5,ok\n1,10,2,\n2,10,3\n2,20,-6,\n0,20,4,\n",
        "# x y value\n0 10 1.5\n1 10 2\n2 10 3\n2 20 -6\n0 20 4\n",
    ],
)
def test_a_table_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "frame.csv").write_text(text)
    np.testing.assert_array_equal(read(tmp_path / "frame.csv").values, [[np.ravel(CELLS)]])


def test_every_kind_of_file_gives_the_same_frame(tmp_path):
    whole, hidden = np.nan_to_num(CELLS), np.isnan(CELLS)
    history = read_arrays({**GRID.arrays, "p": np.ones((2, 2, 3)), "rho": np.array([0 * whole, whole])})
    write_run(tmp_path / "run.h5", {"a": 1}, history, {})
    with h5py.File(tmp_path / "run.h5", "a") as file:
        file["mask"] = hidden
    with h5py.File(tmp_path / "plain.h5", "w") as file:
        file["rho"] = CELLS
    np.save(tmp_path / "one.npy", CELLS)
    np.savez(tmp_path / "flipped.npz", rho=whole[::-1], mask=hidden[::-1], y=GRID.arrays["y"][::-1])
    np.savez(tmp_path / "history.npz", rho=[0 * CELLS, CELLS])
    for name, at in {
        "run.h5": -1,
        "plain.h5": None,
        "one.npy": None,
        "flipped.npz": None,
        "history.npz": 1,
    }.items():
        np.testing.assert_array_equal(read(tmp_path / name, at=at).values, [[np.ravel(CELLS)]])
    (tmp_path / "mask.csv").write_text("FALSE,FALSE,FALSE\nFALSE,TRUE,FALSE\n")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.csv", GRID), hidden)
    np.testing.assert_array_equal(read(tmp_path / "run.h5").values[1], [np.ravel(CELLS)])
    with pytest.raises(InputError, match=r"^The observation has 2 frames"):
        read(tmp_path / "history.npz")


def test_a_coarser_table_brings_its_own_grid_and_is_held_against_the_interpolated_model(tmp_path):
    (tmp_path / "frame.csv").write_text(",0.5\n15,7\n")
    observation = read(tmp_path / "frame.csv")
    model = read_arrays({**GRID.arrays, "rho": np.arange(12.0).reshape(2, 2, 3)})
    assert (observation.values.item(), observation.cells_of(model.flat).ravel().tolist()) == (7, [2, 8])


def test_finer_pixels_are_averaged_over_the_campaigns_cells():
    x = (np.arange(12) + 0.5) / 4 - 0.5
    observation = observe({"x": x, "rho": [x**2, x]}, GRID)
    assert observation.pixels == 4
    np.testing.assert_allclose(
        observation.values.reshape(2, 3), np.reshape([x**2, x], (2, 3, 4)).mean(axis=2)
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("frame.csv", "1,2,3\n4,five,6\n", "line 2: 'five' is not a number"),
        ("frame.csv", "one,2,3\n4,5,6\n", "line 1: 'one' is not a number"),
        ("frame.csv", "1,2,3\n4,5\n", "line 2 has 2 values"),
        ("frame.csv", "1,2\n3,4\n5,6\n", "Transpose it"),
        ("frame.csv", "1,250;2;3\n4;5;6\n", "thousands"),
        ("frame.csv", "x,y,rho\n0,10,1\n0,10,2\n", "lists a cell twice"),
        ("frame.csv", "x,y,rho\n50,10,1\n", "Check the mask, and the coordinates' units"),
        ("frame.csv", "", "holds no grid"),
        ("frame.npz", "text", "damaged"),
        ("frame.h5", "text", "damaged"),
        ("frame.png", "", "Save it as"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": 2}, "never extrapolated"),
        ({"known": {"z": 1}}, "Unknown parameter 'z'"),
        ({"noise": 0.1}, "give each its noise"),
        ({"noise": {"u": -1}}, "zero or more"),
        ({"fields": "rho"}, "There is no field 'rho'"),
        ({"frame": 3}, "There is no frame 3"),
        ({"mask": np.arange(60) > 0}, "2 observed values cannot fix 3 unknowns"),
        ({"mask": exact.X}, "1 or true"),
    ],
)
def test_bad_options_are_refused(bumps, options, message):
    with pytest.raises(InputError, match=message):
        invert(bumps, frame(), **options)
