"""Where benchmarks put what they measure."""

import json
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).resolve().parents[1] / "results" / "benchmarks"


def save(name: str, record: dict[str, Any]) -> None:
    """Four significant figures, and one line for each top-level key."""
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items())
    (RESULTS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def load(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_text())
