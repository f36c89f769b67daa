"""Weights on disk, with Adam's moments while training is unfinished. They are safetensors, never pickles."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.optim import Optimizer

from active_rmi.io.atomic import publishing

MOMENT = "adam"
KEPT = 4  # a recorded round, or a command that reads beside the loop, may want an earlier one


@dataclass
class Checkpoint:
    weights: dict[str, Tensor]
    step: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    moments: dict[int, dict[str, Tensor]] = field(default_factory=dict)

    @classmethod
    def read(cls, file: Path | None) -> Self | None:
        """None if there is none. It is only a cache, so a damaged one is set aside."""
        if file is None or not file.exists():
            return None
        try:
            with safe_open(file, "pt") as source:
                read = cls({}, **json.loads(source.metadata()["progress"]))
                tensors = {name: source.get_tensor(name) for name in source.keys()}  # noqa: SIM118
        except SafetensorError:
            file.replace(file.with_suffix(".damaged"))
            return None
        for name, tensor in tensors.items():
            if name.startswith(MOMENT):
                _, index, kind = name.split(".")
                read.moments.setdefault(int(index), {})[kind] = tensor
            else:
                read.weights[name] = tensor
        return read

    def write(self, file: Path) -> None:
        moments = {
            f"{MOMENT}.{i}.{kind}": t for i, state in self.moments.items() for kind, t in state.items()
        }
        tensors = {name: tensor.contiguous() for name, tensor in (self.weights | moments).items()}
        file.parent.mkdir(parents=True, exist_ok=True)
        with publishing(file) as draft:
            draft.write_bytes(
                save(tensors, {"progress": json.dumps({"step": self.step, "curve": self.curve})})
            )

    def restore_moments(self, optimiser: Optimizer) -> None:
        parameters = optimiser.param_groups[0]["params"]
        # The fused optimiser walks memory, so each moment must be laid out as its weight is.
        state = {
            index: {
                kind: parameters[index].detach().clone().copy_(tensor) if tensor.ndim else tensor
                for kind, tensor in moments.items()
            }
            for index, moments in self.moments.items()
        }
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def keep_newest(files: Iterable[Path]) -> None:
    for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)[:-KEPT]:
        file.unlink(missing_ok=True)
