"""Our own parts pass the checks that plug-ins get, and the checks catch what they say they do."""

import re
from pathlib import Path

import numpy as np
import pytest
import toys
from helpers import TOYS, WAVE

from active_rmi import Campaign, InputError, compare, load_model, plugins
from active_rmi.data.arrays import read_arrays
from active_rmi.io.runfile import read_fields, write_run
from active_rmi.testing import check_reader, check_strategy, check_surrogate, problems
from active_rmi.testing.harness import taught

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()
[SPLINE] = [code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.S) if "(Surrogate)" in code]
[TABLE] = re.findall(r"```toml\n(.*?)```", MANUAL, re.S)
EVERY = [problem.__name__ for problem in problems.PROBLEMS]
TINY = {"widest": 4, "narrowest": 4, "steps": 10}


@pytest.fixture
def spline(tmp_path):
    (tmp_path / "spline.py").write_text(SPLINE)
    return f"{tmp_path}/spline.py:Spline"


@pytest.mark.parametrize(
    ("name", "options", "suited"),
    [
        ("pod-gp", {}, EVERY),
        ("local-gp", {}, EVERY[:4]),
        ("generator", TINY, EVERY[:3]),
        ("neural-field", {"steps": 12, "width": 8, "depth": 2}, EVERY),
        ("auto", {"members": ["local-gp", "pod-gp"]}, EVERY),
        pytest.param("auto", {}, EVERY, marks=pytest.mark.slow),
    ],
)
def test_our_surrogates_conform(name, options, suited):
    assert check_surrogate(name, **options) == suited


@pytest.mark.parametrize("name", ["pod-gp", "local-gp"])
def test_a_gp_is_within_its_std_of_its_runs_by_itself(name):
    model = taught(problems.plane, runs := problems.design(12), "surrogate", name).model()
    model.repeats_runs = False
    for params, prediction in zip(runs, model.predict(runs), strict=True):
        miss = np.abs(prediction.values - read_arrays(problems.plane(params)).values)
        assert (miss <= 1.645 * prediction.std).mean() > 0.9


@pytest.mark.parametrize("name", ["pod-gp", "local-gp"])
def test_units_that_round_give_a_model_as_good(name):
    def converted(params):
        output = problems.plane(params)
        return output | {"u": 3.7e-24 * output["u"], "heat": 5.7e21 * output["heat"], "x": 1e-9 * output["x"]}

    learners = [taught(p, problems.design(12), "surrogate", name) for p in (problems.plane, converted)]
    for point in problems.design(3, seed=1):
        plain, other = (learner.predict(point) for learner in learners)
        assert np.abs(other["u"] / 3.7e-24 - plain["u"]).mean() < 0.5 * plain.std[:, 0].mean()
        assert other.estimated_error == pytest.approx(plain.estimated_error, rel=0.2)


@pytest.mark.parametrize("name", sorted(plugins.registered("strategies")))
def test_our_strategies_conform(name):
    check_strategy(name)


@pytest.mark.parametrize("name", ["npz", "professor", "blast"])
def test_our_readers_conform(tmp_path, name):
    output = toys.wave(point := {"a": 1, "k": 2})
    np.savez(tmp_path / "run.npz", **output)
    write_run(tmp_path / "run.h5", point, read_arrays(output), {})
    np.testing.assert_array_equal(check_reader(name, tmp_path)["slope"], output["slope"])


def test_the_checks_catch_faulty_parts(tmp_path):
    (file := tmp_path / "bad.py").write_text(
        f"{SPLINE}\n"
        "class Unseeded(Spline):\n"
        "    def fit(self, data):\n"
        "        super().fit(data); self.shift = np.random.rand()\n"
        "    def predict(self, point, selection):\n"
        "        return super().predict(point, selection) + self.shift\n"
        "def unseeded(menu):\n"
        "    return menu.best(np.random.rand(len(menu.candidates)))\n"
        "def untidy(folder):\n"
        "    (folder / 'cache').touch(); return {'u': 1.0}\n"
        "def blind(folder):\n"
        "    return {'u': 1.0}\n"
    )
    (tmp_path / "run").mkdir()
    with pytest.raises(AssertionError, match="once restored"):
        check_surrogate(f"{file}:Unseeded")
    with pytest.raises(AssertionError, match="random numbers"):
        check_strategy(f"{file}:unseeded")
    for name, complaint in (("untidy", "changed the run's files"), ("blind", "empty folder")):
        with pytest.raises(AssertionError, match=complaint):
            check_reader(f"{file}:{name}", tmp_path / "run")


def test_the_manuals_surrogate_is_short_and_conforms(spline):
    assert len(SPLINE.splitlines()) <= 40
    assert check_surrogate(spline, smoothing=1e-9) == EVERY


@pytest.mark.slow
def test_the_manuals_surrogate_works_in_every_command(cli, tmp_path, spline):
    (tmp_path / "peak.py").write_text("def peak(fields):\n    return fields['height'][-1].mean()\n")
    (tmp_path / "c.toml").write_text(
        f"[parameters]\na = {{ low = 1, high = 2 }}\nk = {{ low = 1, high = 4 }}\n[simulator]\n"
        f"function = '{TOYS}:wave'\n"
        f"[execution]\nexecutor = 'local'\n[quantities]\npeak = 'peak.py:peak'\n{TABLE}"
    )
    np.save(tmp_path / "seen.npy", toys.wave({"a": 1.4, "k": 2.2})["height"][3])
    for command in (
        "loop --budget 12 --config c.toml",
        "predict a=1.4 k=2.2 -o campaign.h5",
        "evaluate --held-out 3",
        "report",
        "quantities a=1.4 k=2.2",
        "optimize --confirm 0",
        "sensitivity --samples 16",
        "invert seen.npy --field height",
        "export-model -o model",
        "suggest 2",
    ):
        assert cli(*command.split(), "--dir", "c").code == 0, command
    assert "Model: spline" in cli("status", "--dir", "c").out
    exported = ["predict", "a=1.4", "k=2.2", "--dir", "model", "-o", "model.h5"]
    assert (
        "--surrogate" in cli(*exported).err
        and str(tmp_path) not in Path("model/exported-model.json").read_text()
    )
    assert cli(*exported, "--surrogate", "spline.py:Spline").code == 0
    np.testing.assert_array_equal(
        *(read_fields(tmp_path / f"{name}.h5").values for name in ("model", "campaign"))
    )
    assert (
        np.abs(
            read_fields(tmp_path / "model.h5")["height"] - toys.wave({"a": 1.4, "k": 2.2})["height"]
        ).mean()
        < 0.1
    )
    terms = {"config": "c.toml", "pool": "c", "held_out": 2, "budget": 8, "seeds": 1}
    assert list(compare("rivals", surrogates=["pod-gp", spline], **terms).entries) == [
        "pod-gp",
        "spline.py:Spline",
    ]


def test_auto_takes_any_members_and_leaves_out_those_that_lose(tmp_path, spline):
    members = [spline, "local-gp", "generator", "pod-gp"]
    config = {"parameters": WAVE, "learner": {"auto": {"members": members}, "generator": TINY}}
    campaign = Campaign(tmp_path / "c", config)
    for point in problems.design(16):
        campaign.tell(point, toys.wave(point))
    assert campaign.model().surrogate.name == "pod-gp"
    campaign.export_model(tmp_path / "model")
    assert load_model(tmp_path / "model", surrogate=spline).predict(point)["height"].shape == (6, 8, 16)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ({"spline": {"smoothing": "much"}}, r"learner\.spline\.smoothing: Input should be a valid number"),
        ({"spline": {"smooth": 1}}, r"learner\.spline\.smooth: unknown key"),
        ({"splin": {"smoothing": 1}}, r"learner\.splin: unknown table\. Is it meant for spline"),
        ({"generator": {"steps": 0}}, r"learner\.generator\.steps"),
        ({"stratgy": "sobol"}, "stratgy: unknown key"),
        ({"surrogate": f"{TOYS}:wave"}, "must be a subclass of active_rmi.Surrogate"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_written(tmp_path, spline, learner, message):
    with pytest.raises(InputError, match=message):
        Campaign(tmp_path / "c", {"parameters": WAVE, "learner": {"surrogate": spline} | learner}).ask(1)
    assert not (tmp_path / "c").exists()
