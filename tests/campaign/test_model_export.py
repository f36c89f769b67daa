"""An exported model predicts with neither Ray, the simulator nor the campaign."""

import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import toys
from helpers import FRONT, TOYS, WAVE, Bench

from active_rmi import Campaign, InputError, load_model
from active_rmi.io.runfile import read_fields

POINT = {"depth": 0.06, "k": 22, "phase": 1}
WITHOUT_RAY = """
import sys
sys.modules["ray"] = sys.modules["active_rmi.simulators.hydro"] = None
from active_rmi.cli import main
main()
"""


def told(folder, simulate, config, runs=10):
    campaign = Campaign(folder, config)
    for point in Bench(simulate, config["parameters"]).design(runs):
        campaign.tell(point, simulate(point))
    return campaign


@pytest.mark.slow
def test_the_local_model_stands_alone_and_strays_as_little_as_it_says(cli, tmp_path):
    (tmp_path / "site").mkdir()
    own = shutil.copy(TOYS, tmp_path / "site" / "secret.py")
    config = {"parameters": FRONT, "simulator": {"initial_state": f"{own}:front_start"}}
    campaign = told(tmp_path / "site" / "campaign", toys.front, config)
    points = Bench(toys.front, FRONT).design(12, seed=5)
    originals, ranges = list(campaign.predict_many([POINT, *points])), campaign.model().data.ranges
    assert "local-gp" in campaign.model().surrogate.name
    assert cli("export-model", "--dir", campaign.folder, "-o", "model").code == 0
    shutil.rmtree(tmp_path / "site")
    folder = (tmp_path / "model").rename(tmp_path / "moved")
    assert "secret" not in (folder / "exported-model.json").read_text()

    exported = load_model(folder)
    pairs = list(zip(exported.predict_many([POINT, *points]), originals, strict=True))
    strayed = np.mean([np.abs(a.values - b.values).mean(axis=(0, 2, 3)) / ranges for a, b in pairs])
    assert strayed < min(3 * exported.deviation, 0.3 * exported.assessment.space_error)
    assert np.mean([a.estimated_error / b.estimated_error for a, b in pairs]) == pytest.approx(1, abs=0.2)
    exact = load_model(folder, toys.front_start).predict(POINT)
    np.testing.assert_array_equal(exact.values, originals[0].values)

    words = [f"{name}={value}" for name, value in POINT.items()]
    subprocess.run(
        [sys.executable, "-c", WITHOUT_RAY, "predict", *words, "--dir", folder, "-o", "p.h5"], check=True
    )
    np.testing.assert_allclose(read_fields(tmp_path / "p.h5").values, pairs[0][0].values, atol=1e-5)


@pytest.mark.parametrize("surrogate", ["pod-gp", "generator"])
def test_other_models_export_exactly_and_the_generator_without_any_run(tmp_path, surrogate):
    learner = {"surrogate": surrogate, "generator": {"widest": 8, "narrowest": 8, "steps": 5}}
    campaign = told(tmp_path / "campaign", toys.wave, {"parameters": WAVE, "learner": learner})
    campaign.tell({"a": 2, "k": 4}, failure="crashed")
    original = campaign.predict({"a": 1.99, "k": 3.99}, [0.1, 0.5])
    campaign.export_model(tmp_path / "model")
    shutil.rmtree(campaign.folder)
    again = load_model(tmp_path / "model").predict({"a": 1.99, "k": 3.99}, [0.1, 0.5])
    np.testing.assert_array_equal(again.values, original.values)
    np.testing.assert_array_equal(again.std, original.std)
    assert (again.estimated_error, again.warnings) == (original.estimated_error, original.warnings)
    with h5py.File(tmp_path / "model" / "basis.h5") as basis:
        assert ("0" in basis) == (surrogate == "pod-gp")


def test_nothing_is_overwritten_and_a_folder_cut_short_is_named(tmp_path):
    campaign = told(tmp_path / "campaign", toys.wave, {"parameters": WAVE}, runs=2)
    with pytest.raises(InputError, match="needs 3 completed runs"):
        campaign.export_model(tmp_path / "model")
    campaign.tell({"a": 1, "k": 1}, toys.wave({"a": 1, "k": 1}))
    with pytest.raises(InputError, match="exists already"):
        campaign.export_model(campaign.folder)
    campaign.export_model(tmp_path / "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["campaign", "model"]
    (tmp_path / "model" / "basis.h5").write_bytes(b"")
    with pytest.raises(InputError, match=r"basis\.h5 is missing or cut short"):
        load_model(tmp_path / "model")
