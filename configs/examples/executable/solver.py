"""A stand-in for your program: it reads a deck, and writes a pulse that drifts and spreads."""

import math
import sys
from pathlib import Path

lines = (line.split("=") for line in Path(sys.argv[1]).read_text().splitlines())
deck = {name.strip(): float(value) for name, value in lines}
for step in range(21):
    time, rows = step / 20, []
    variance = 0.005 + 2 * deck["diffusivity"] * time
    for cell in range(int(deck["cells"])):
        x = (cell + 0.5) / deck["cells"]
        pulse = math.exp(-((x - 0.2 - deck["speed"] * time) ** 2) / (2 * variance)) / math.sqrt(variance)
        rows.append(f"{time} {x} {pulse}\n")
    Path(f"dump_{step:03d}.txt").write_text("".join(rows))
