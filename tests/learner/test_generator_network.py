"""The published generator's network, loss and training, apart from any campaign."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import toys
from helpers import FRONT, Bench
from torch import nn

from active_rmi import InputError
from active_rmi.data.domain import Grid
from active_rmi.data.fields import Layout
from active_rmi.executors.ray.team import work_together
from active_rmi.learner.divergence import Divergence
from active_rmi.learner.surrogates.checkpoint import Checkpoint
from active_rmi.learner.surrogates.generator import frames, training
from active_rmi.learner.surrogates.generator.loss import Continuity
from active_rmi.learner.surrogates.generator.network import Blueprint, Network
from active_rmi.learner.surrogates.generator.settings import GeneratorSettings
from benchmarks.plain_generator import PlainGenerators

CPU = torch.device("cpu")
NAMES = ("density", "velocity_x", "velocity_y")
ROLES = {name: name for name in NAMES}
LAYOUT = Layout(NAMES, np.linspace(2, 9, 5), Grid(x=np.linspace(0, 3, 6), y=np.linspace(0, 1, 9)))


def small_network(rows=9, columns=6, shared=False, batched=False):
    torch.manual_seed(0)
    network = Network(Blueprint(2, 3, rows, columns, 3, 2, shared)).double()
    for name, weight in network.named_parameters():
        weight.data.normal_(1 if "gain" in name else 0, 0.4)
    network.low[:, 0, 0], network.span[:, 0, 0] = torch.tensor([0, -1, 3]), torch.tensor([9, 2, 0.5])
    network.batched = batched
    return network, 2 * torch.rand(4, 3, dtype=torch.float64) - 1


def job(file, **settings):
    bench = Bench(toys.front, FRONT)
    samples = bench.tell(bench.design(4)).samples
    values = [np.float32(sample.fields(sample.layout).values) for sample in samples]
    source = frames.Frames(
        bench.layout, bench.space.to_unit(s.params for s in samples), [v.__getitem__ for v in values]
    )
    small = {"widest": 8, "narrowest": 4, "steps": 12, "batch": 8, "mixed_precision": False, "frozen": 0.5}
    ranges = np.min(values, axis=(0, 1, 3, 4)), np.ptp(values, axis=(0, 1, 3, 4))
    return training.Job(GeneratorSettings(**small | settings), source, ROLES, *ranges, 0, file)


def output(finished):
    return finished.trained(CPU)(finished.frames.inputs(np.arange(28))).numpy()


def trained(untrained):
    training.train(untrained, CPU)
    return output(untrained)


def test_the_study_preset_has_the_published_widths_and_optimiser():
    study = GeneratorSettings(preset="study")
    blueprint = Blueprint(3, 3, 1024, 1024, study.widest, study.narrowest, study.shared)
    assert blueprint.widths == [512, 512, 512, 512, 256, 128, 64, 32] and blueprint.first_size == (4, 4)
    assert (study.learning_rate, study.epochs, study.decay, study.frozen) == (7e-4, 500, False, 0)
    assert GeneratorSettings(**{"Preset": "study", "STEPS": 5}).epochs is None


@pytest.mark.parametrize("size", [(1, 37), (2, 2), (33, 5), (16, 16), (7, 1)])
@pytest.mark.parametrize("shared", [False, True])
def test_any_grid_is_filled_within_each_fields_range(size, shared):
    network, inputs = small_network(*size, shared)
    fields = network(inputs)
    assert fields.shape == (4, 3, *size)
    assert (fields >= network.low).all() and (fields <= network.low + network.span).all()


@pytest.mark.parametrize("batched", [False, True])
def test_it_is_the_same_function_as_one_made_of_torchs_own_layers(batched):
    network, inputs = small_network(8, 16, batched=batched)
    plain = PlainGenerators.like(network).double()
    torch.testing.assert_close(network(inputs), plain(inputs))
    assert any(isinstance(layer, nn.BatchNorm2d) for layer in plain.modules())


@pytest.mark.parametrize("rows", [1, 9])
def test_a_wide_layers_matrix_product_is_its_convolution(rows, monkeypatch):
    network, inputs = small_network(rows)
    convolved = network.with_rate(inputs, 0)
    monkeypatch.setattr("active_rmi.learner.surrogates.generator.network.WIDE", 0)
    torch.testing.assert_close(network.with_rate(inputs, 0), convolved)


@pytest.mark.parametrize("options", [{}, {"shared": True}, {"batched": True}, {"rows": 1}])
def test_the_time_derivative_is_that_of_finite_differences(options):
    network, inputs = small_network(**options)
    in_training = network.with_rate(inputs, 1)
    with torch.no_grad():
        network.calibrate([inputs])
        # What is kept is the unbiased variance, and a batch is normalised by the biased one.
        for generator in network.generators:
            cells = len(inputs) * np.prod(network.blueprint.first_size)
            for level, stage in enumerate(generator.stages):
                stage.variance *= 1 - 1 / (cells * (2 if "rows" in options else 4) ** level)
    step = torch.tensor([0, 0, 1e-6], dtype=torch.float64)
    differences = (network(inputs + step) - network(inputs - step))[:, 1] / 2e-6
    assert differences.abs().max() > 0.05
    for fields, rate in (in_training, network.with_rate(inputs, 1)):
        torch.testing.assert_close(fields, network(inputs))
        torch.testing.assert_close(rate, differences, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("mode", ["training", "frozen", "batched", "shared"])
def test_the_penalty_passes_gradcheck(mode):
    network, inputs = small_network(shared=mode == "shared", batched=mode == "batched")
    if mode == "frozen":
        network.calibrate([inputs])
    continuity = Continuity(LAYOUT, ROLES).double()
    # gradcheck moves the weights in place.
    weights = tuple(network.parameters())
    assert torch.autograd.gradcheck(lambda *_: continuity(network, inputs)[1], weights, fast_mode=True)


@pytest.mark.parametrize("layout", [LAYOUT, replace(LAYOUT, domain=Grid(x=LAYOUT.arrays["x"]))])
def test_an_exact_solution_has_no_violation_and_a_source_has_its_own_size(layout):
    """ρ = 1 / (1 + t) in a uniform expansion along x, with a shear along y."""
    x = torch.tensor(layout.arrays["x"]).expand(layout.shape[2:])

    class Exact:
        def __init__(self, source):
            self.source = source

        def with_rate(self, inputs, field):
            age = (1 + 2 + 3.5 * (inputs[:, -1] + 1))[:, None, None] + 0 * x
            return torch.stack([1 / age, x / age, x + 0 * age], dim=1), 3.5 * (self.source - 1 / age**2)

    inputs, continuity = torch.rand(3, 3, dtype=torch.float64), Continuity(layout, ROLES)
    for source in (0, 0.3):
        np.testing.assert_allclose(continuity(Exact(source), inputs)[1], source, atol=1e-7)


def test_the_divergence_is_per_length_along_each_axis():
    y, x = torch.meshgrid(torch.tensor(LAYOUT.arrays["y"]), torch.tensor(LAYOUT.arrays["x"]), indexing="ij")
    divergence = Divergence(LAYOUT.domain)
    found = divergence(torch.stack([x**2 + y, 5 * y + x])[None])
    np.testing.assert_allclose(divergence.inner(found), divergence.inner((2 * x + 5)[None]), rtol=1e-6)


def test_a_penalty_without_flow_fields_is_refused():
    with pytest.raises(InputError, match="penalty needs the fields"):
        Continuity(LAYOUT, {"density": "density"})


@pytest.mark.slow
def test_the_penalty_lowers_the_violation_and_the_ramp_holds_it_back(tmp_path):
    violations = []
    for index, settings in enumerate([{"penalty": 1e-9}, {"penalty": 1}, {"penalty": 1, "ramp": 1}]):
        training.train(each := job(tmp_path / str(index), steps=30, **settings), CPU)
        violations.append([point["violation"] for point in Checkpoint.read(each.file).curve])
    none, full, ramped = violations
    assert full[-1] < none[-1] / 3 and ramped[-1] < none[-1] / 3 and ramped != full


def test_streamed_frames_give_the_same_weights_as_held_ones(tmp_path, monkeypatch):
    held = trained(job(tmp_path / "held"))
    monkeypatch.setattr(frames, "HELD_BYTES", 0)
    np.testing.assert_array_equal(trained(job(tmp_path / "streamed")), held)


@pytest.mark.parametrize("last_step", [3, 9])  # before and after batch norm is frozen
def test_training_resumes_from_its_checkpoint_to_the_same_weights(tmp_path, monkeypatch, last_step):
    whole, cut = trained(job(tmp_path / "whole", penalty=0.01)), job(tmp_path / "cut", penalty=0.01)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    step, steps = training.Trainer.step, []

    def counted(trainer, index, *arguments):
        steps.append(index)
        if steps[-1] == last_step and steps.count(last_step) == 1:
            raise KeyboardInterrupt
        return step(trainer, index, *arguments)

    monkeypatch.setattr(training.Trainer, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        training.train(cut, CPU)
    assert cut.trained(CPU) is None
    np.testing.assert_array_equal(trained(cut), whole)
    assert len(steps) == 13


def test_a_truncated_checkpoint_is_set_aside(tmp_path):
    whole = trained(each := job(tmp_path / "weights.safetensors"))
    each.file.write_bytes(each.file.read_bytes()[:-100])
    assert each.trained(CPU) is None and (tmp_path / "weights.damaged").exists()
    np.testing.assert_array_equal(trained(each), whole)


@pytest.mark.slow
def test_two_workers_in_ray_actors_train_the_same_network_as_one(tmp_path):
    alone = trained(job(tmp_path / "one", passes=2, penalty=0.01))
    shared = job(tmp_path / "two", workers=2, penalty=0.01)
    marks = tmp_path / "marks"
    marks.mkdir()

    def work():
        import os

        from active_rmi.learner.surrogates.generator.training import train

        (marks / f"{torch.distributed.get_rank()} {os.getpid()}").touch()
        train(shared, torch.device("cpu"))

    work_together(2, work)
    ranks, processes = zip(*(mark.name.split() for mark in marks.iterdir()), strict=True)
    assert set(ranks) == {"0", "1"} and len(set(processes)) == 2
    np.testing.assert_allclose(output(shared), alone, atol=1e-4)
    # A worker that kept to its own half would be far from that.
    assert np.abs(trained(job(tmp_path / "half", batch=4, penalty=0.01)) - alone).max() > 1e-2


@pytest.mark.slow
def test_the_compiled_loss_trains_the_same_network(tmp_path):
    settings = {"penalty": 0.01, "frozen": 0, "steps": 3, "widest": 4, "batched": True}
    eager = trained(job(tmp_path / "eager", **settings))
    np.testing.assert_allclose(
        trained(job(tmp_path / "compiled", compile=True, **settings)), eager, atol=2e-3
    )
