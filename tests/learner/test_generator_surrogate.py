"""The generator as a surrogate, in a learner and in a campaign."""

import numpy as np
import pytest
import toys
from helpers import FRONT, WAVE, Bench, start, toy_config, toy_file, wait_until

from active_rmi import Campaign, InputError, plugins
from active_rmi.learner.scoring import evaluate
from active_rmi.learner.surrogates.generator import training

TINY = {"widest": 16, "narrowest": 8, "steps": 20, "batch": 8}
TABLE = "[learner]\nsurrogate = 'generator'\n[learner.generator]\nwidest = 16\nnarrowest = 8\nbatch = 8\n"


def bench(runs, simulate=toys.wave, parameters=WAVE, strategy="hybrid", **settings):
    made = Bench(simulate, parameters, surrogate="generator", strategy=strategy, generator=TINY | settings)
    return made.tell(made.design(runs))


def stage(made):
    made.learner.model()
    return made.learner.state["surrogate"]["stage"]


@pytest.fixture(scope="module")
def learned():
    return bench(24, steps=800)


def test_it_learns_and_knows_its_error(learned):
    result = evaluate(learned.learner.model(), Bench(toys.wave).tell(learned.design(64, seed=1)).samples)
    assert result.mean_error < 0.02 and result.mean_error < result.nearest_run_mean_error
    # The estimate rests on six held-out runs, each in a gap of the design, so it is rough and errs high.
    assert 0.7 < learned.learner.assess().space_error / result.mean_error < 2
    assert 0.75 < result.coverage < 0.98


def test_a_time_between_frames_goes_into_the_network(learned):
    before, middle, after = learned.learner.predict({"a": 1.5, "k": 2}, [0.2, 0.3, 0.4])["height"]
    y, x = np.meshgrid(toys.Y, toys.X, indexing="ij")
    assert np.abs(middle - 1.5 * np.sin(2 * x + y - 0.3)).mean() < 0.06
    assert np.abs(middle - (before + after) / 2).max() > 1e-3


def test_every_strategy_spreads_its_points_with_it():
    for strategy in plugins.registered("strategies"):
        made = bench(8, strategy=strategy, steps=2)
        proposals = made.learner.ask(3, budget=16)
        points = made.space.to_unit(proposal.params for proposal in proposals)
        assert {proposal.origin for proposal in proposals} == {strategy} and len(
            np.unique(points, axis=0)
        ) == 3


@pytest.mark.slow
def test_it_retrains_from_its_last_weights_and_never_on_a_held_out_run():
    made = bench(8, steps=200, refresh=0.1)
    first, points = stage(made), made.design(6, seed=2)
    before = made.errors(points).mean()
    second = stage(made.tell(made.design(1, seed=1)))
    assert second["start"] and second["share"] < 0.12 and second["held_out"] == first["held_out"]
    assert made.errors(points).mean() < min(1.3 * before, bench(9, steps=23).errors(points).mean() / 2)
    third = stage(made.tell(made.design(7, seed=3)))
    assert len(third["held_out"]) == 4 and not set(third["held_out"]) & {
        *second["trained"],
        *third["trained"],
    }


def test_a_training_that_was_cut_short_is_finished_though_more_runs_have_come(monkeypatch):
    made, step, steps = bench(8), training.Trainer.step, []
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)

    def counted(trainer, index, *arguments):
        steps.append(index)
        if len(steps) == 16:
            raise KeyboardInterrupt
        return step(trainer, index, *arguments)

    monkeypatch.setattr(training.Trainer, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        made.learner.model()
    made.tell(made.design(2, seed=1)).learner.model()
    assert steps == [*range(16), *range(15, 20), *range(5)]


def test_its_predictions_are_physical_with_a_vacuum_and_a_constant_field():
    made = bench(6, lambda p: toys.front(p) | {"same": np.full((7, 48, 32), 3.0)}, FRONT, penalty=1e-3)
    prediction = made.learner.predict(made.space.centre)
    assert (prediction["same"] == 3).all() and prediction["density"].min() >= 0 and prediction.std.min() > 0
    assert not prediction["velocity_x"][prediction["density"] == 0].any()


def test_a_campaign_keeps_its_weights_and_rebuilds_them_if_they_are_lost(tmp_path):
    config = toy_config() | {"learner": {"surrogate": "generator", "generator": TINY}}
    Campaign(tmp_path, config).run(6)
    (file,) = (tmp_path / "checkpoints").iterdir()
    written, first = file.stat().st_mtime_ns, Campaign.open(tmp_path).predict({"a": 1.5, "k": 2})
    assert file.stat().st_mtime_ns == written
    file.unlink()
    np.testing.assert_allclose(
        Campaign.open(tmp_path).predict({"a": 1.5, "k": 2}).values, first.values, atol=1e-3
    )


def test_settings_that_cannot_work_are_refused_before_any_run(tmp_path):
    for settings, message in [({"workers": 2}, "Ray actors"), ({"passes": 3}, "equal passes")]:
        with pytest.raises(InputError, match=message):
            Campaign(
                tmp_path, toy_config() | {"learner": {"surrogate": "generator", "generator": settings}}
            ).run(6)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_on_ray_two_workers_retrain_it_and_a_killed_loop_resumes_to_the_same_points(tmp_path):
    config = toy_file(tmp_path, extra=TABLE + "steps = 40\nworkers = 2")
    command = "loop", "--budget", 10, "--sync", "--config", config, "--dir"
    assert start(*command, tmp_path / "whole").wait() == 0
    killed = start(*command, tmp_path / "cut")
    wait_until((tmp_path / "cut/checkpoints/training.json").exists)
    killed.kill()
    killed.wait()
    assert start(*command, tmp_path / "cut").wait() == 0
    whole, cut = (Campaign.open(tmp_path / name).status() for name in ("whole", "cut"))
    assert whole.assessment.model == "generator" and whole.runs[-1].origin == "hybrid"
    assert [run.params for run in whole.runs] == [run.params for run in cut.runs]
