"""A mock GPU finds tensors that are mixed across devices, or handed to NumPy from one."""

import sys

import numpy as np
import pytest
import torch
import toys
from helpers import FRONT, Bench
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from active_rmi.learner.surrogates.generator import frames
from benchmarks import gpu as check

GPU, CPU = torch.device("cuda"), torch.device("cpu")
MAY_MIX = {"copy_", "__getitem__", "__setitem__", "__set__", "_has_compatible_shallow_copy_type", "backward"}


def is_gpu(value):
    return isinstance(value, torch.device) and value.type == "cuda"


class MockGpu(TorchFunctionMode):
    """The arithmetic is done on the CPU. What was sent to the GPU, or comes of that, is only noted."""

    def __init__(self):
        super().__init__()
        self.there, self.operations = WeakIdKeyDictionary(), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, given = function.__name__, tree_leaves([args, kwargs or {}])
        tensors = [value for value in given if isinstance(value, torch.Tensor)]
        there = any(tensor in self.there for tensor in tensors)
        if name == "_parse_to":
            return function(*args, **kwargs or {})
        if function == torch.Tensor.device.__get__:
            return GPU if there else CPU
        assert not (there and name in ("numpy", "__array__")), "NumPy cannot read a GPU's memory"
        if there and name not in MAY_MIX:
            assert all(tensor in self.there or not tensor.ndim for tensor in tensors), f"{name} mixes devices"
        args, kwargs = tree_map(lambda value: CPU if is_gpu(value) else value, (args, kwargs or {}))
        result = function(*args, **kwargs)
        if name == "__set__" and there:
            self.there[args[0]] = True
        elif name == "cpu":
            return result.clone()
        elif name != "copy_" and (there or any(map(is_gpu, given))):
            self.operations += 1
            result = result.clone() if name == "to" and not there else result
            self.there.update(
                {value: True for value in tree_leaves(result) if isinstance(value, torch.Tensor)}
            )
        return result


@pytest.mark.parametrize(
    ("surrogate", "streamed"),
    [("auto", False), ("generator", False), ("generator", True), ("neural-field", False)],
)
def test_a_turn_of_the_loop_keeps_every_tensor_on_its_device(surrogate, streamed, monkeypatch):
    settings = {"widest": 4, "narrowest": 4, "steps": 4, "penalty": 0.01, "mixed_precision": False}
    tables = {"generator": settings, "neural-field": {"width": 4, "depth": 2, "steps": 4, "penalty": 0.2}}
    bench = Bench(toys.front, FRONT, toys.front_start, surrogate=surrogate, **tables)
    bench.tell(bench.design(8))
    monkeypatch.setattr("active_rmi.learner.device.has_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(frames, "HELD_BYTES", 0 if streamed else 1e9)
    with MockGpu() as gpu:
        proposals = bench.learner.ask(2)
        prediction = bench.learner.predict(bench.space.centre)
    assert gpu.operations > 100 and [proposal.origin for proposal in proposals] == ["hybrid"] * 2
    assert np.isfinite(prediction.std).all()


@pytest.mark.slow
@pytest.mark.parametrize("case", ["pod-gp", "neural-field, with a law"])
def test_the_check_for_a_real_gpu_runs_without_kornia(case, monkeypatch):
    surrogate, table, tolerance = check.CASES[case]
    runs, tests = check.simulated(10, 0, cells=12), check.simulated(2, 1, cells=12)
    monkeypatch.setattr("active_rmi.learner.device.has_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setitem(sys.modules, "kornia.filters", None)
    with MockGpu() as gpu:
        record = check.compared(surrogate, table and table | {"steps": 4}, tolerance, runs, tests)
        assert check.large_frame_seconds(16) > 0
    assert record["passed"] and gpu.operations > 100
