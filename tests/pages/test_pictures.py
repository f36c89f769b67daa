import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import toy_file
from pages.kit import SCRIPT, TEX, waves, words
from PIL import Image, ImageSequence

from active_rmi.data.arrays import read_arrays
from active_rmi.data.domain import Grid
from active_rmi.data.fields import Layout
from active_rmi.viz.forms import form_of
from active_rmi.viz.pictures.files import write_picture
from active_rmi.viz.pictures.style import DIVERGING, SEQUENTIAL, Scale, percent


def test_predict_draws_the_field_and_times_asked_for(cli, told):
    asked = "--dir", told.folder, "--times", "0.7,0.1", "--field", "height"
    assert cli("predict", "a=2.5", "k=2", *asked, "-o", "p.svg", "-o", "p.h5").code == 0
    text = words(Path("p.svg").read_text())
    assert re.findall(r"t = [\d.]+", text) == ["t = 0.7", "t = 0.1"]
    assert all(part in text for part in ("std of height (m)", "x (mm)", "a = 2.5 cm", "extrapolation"))
    assert "slope" not in text
    with h5py.File("p.h5") as file:
        assert file["fields"].shape == (2, 2, 6, 12)


def test_many_points_still_go_to_one_folder(cli, told):
    Path("points.csv").write_text("a,k\n1,2\n2,3\n")
    command = "predict", "--points", "points.csv", "--dir", told.folder, "-o", "out"
    assert cli(*command, "-o", "other").code == 2 and not Path("out").exists()
    assert cli(*command).code == 0 and len(list(Path("out").iterdir())) == 2


@pytest.mark.parametrize("rows", [0, 6])
def test_an_animation_moves_its_field_and_takes_names_as_text(tmp_path, rows):
    run = read_arrays(waves([0.5], [TEX], rows))
    with Image.open(write_picture(tmp_path / "run.gif", run, units={"x": TEX}, params={SCRIPT: 1.0})) as gif:
        frames = [np.array(frame.convert("RGB"), dtype=int) for frame in ImageSequence.Iterator(gif)]
    assert len(frames) == 4
    above_the_clock = np.abs(frames[0] - frames[-1])[: len(frames[0]) * 3 // 4]
    assert (above_the_clock.max(axis=2) > 50).sum() > 500


@pytest.mark.slow
def test_simulate_draws_and_never_loses_the_run(cli, tmp_path):
    command = "simulate", "a=1", "k=2", "--config", toy_file(tmp_path)
    assert cli(*command, "--times", "0,0.3,1", "-o", "run.gif", "-o", "run.png", "-o", "run.h5").code == 0
    with Image.open("run.gif") as gif, Image.open("run.png") as png, h5py.File("run.h5") as file:
        assert (gif.n_frames, png.format, len(file["t"])) == (3, "PNG", 6)
    late = cli(*command, "--times", "5", "-o", "late.png")
    assert late.code == 2 and not Path("late.png").exists()
    kept = Path(re.search(r"kept in (.*)\.$", late.err)[1])
    assert h5py.is_hdf5(kept)
    kept.unlink()
    kept.parent.rmdir()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict a=1 k=1 --dir {dir} -o p.mp4", ".gif for an animation"),
        ("predict a=1 k=1 --dir {dir} -o p.h5 -o p.png --field mass", "The fields are height, slope"),
        ("predict a=1 k=1 --dir {dir} -o p.h5 --field height", "Add one"),
        ("predict a=1 k=1 --dir {dir} -o p.png --times " + ",".join("0" * 13), "room for 12 times"),
        ("predict a=1 k=1 --dir {dir} -o p.h5 -o p.png --slice z=0.5", "these fields have 2"),
        ("predict a=1 k=1 --dir {dir} -o p.h5 --slice z=0.5", "--slice chooses"),
        ("simulate b=0.2 q=7 s=1 -o run.png --slice w=1", "such as z=0.4"),
        ("simulate b=0.2 q=7 s=1 -o run.png --slice z=nan", "such as z=0.4"),
        ("predict --points p.csv --dir {dir} -o p.png", "A picture is of one point"),
        ("simulate b=0.2 q=7 s=1 -o run.h5 --times 1", "Add one"),
        ("simulate b=0.2 q=7 s=1 -o run.png --times nan", "--times takes numbers"),
    ],
)
def test_bad_input_writes_nothing(cli, told, tmp_path, command, message):
    result = cli(*command.format(dir=told.folder).split())
    assert result.code == 2 and message in result.err
    assert not list(tmp_path.iterdir())


def test_uneven_cells_keep_their_widths_and_large_grids_are_thinned():
    layout = Layout(("f",), np.zeros(1), Grid(x=np.array([0.5, 1.5, 6.5]), y=np.arange(2048) + 0.5))
    raster = form_of(layout, 90)
    assert (raster.x.low, raster.x.high, raster.y.low, raster.y.high) == (0, 9, 0, 2048)
    assert np.bincount(raster.cells[0, :, 0] % 3).tolist() == [10, 30, 50]
    assert raster.sample(np.zeros(2048 * 3)).shape == (90, 90)


def test_only_a_field_of_both_signs_diverges():
    assert Scale.of_field(np.array([-2.0, 3.0])) == Scale(-3, 3, DIVERGING)
    assert Scale.of_field(np.array([-0.01, 3.0])) == Scale(-0.01, 3, SEQUENTIAL)
    assert Scale.of_field(np.zeros(2)) == Scale(0, 1, SEQUENTIAL)


def test_errors_have_two_figures():
    shares = 0, 1.9e-7, 0.001, 0.0996, 0.017, 1.234
    assert list(map(percent, shares)) == ["0%", "0.000019%", "0.10%", "10%", "1.7%", "123%"]
