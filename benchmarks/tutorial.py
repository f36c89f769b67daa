"""The learning curve of the pyro tutorial: `python -m benchmarks.tutorial`. Runs are cached in .cache/."""

import shutil

from active_rmi import compare
from active_rmi.analysis.compare.outputs import FILES, table
from active_rmi.workflows.scaffold import EXAMPLES
from benchmarks.results import RESULTS
from benchmarks.runs import CACHE


def main() -> None:
    folder, config = CACHE / "pyro", EXAMPLES / "pyro" / "pyro.toml"
    shutil.rmtree(folder / "campaigns", ignore_errors=True)  # today's learner, on the cached simulations
    settings = {"budget": 24, "seeds": 1, "round_size": 4, "held_out": 12, "workers": 1, "executor": "local"}
    print(table(compare(folder, config=config, strategies=["hybrid"], **settings)))
    shutil.copy(folder / FILES["json"], RESULTS / "tutorial.json")
    shutil.copy(folder / FILES["plot"], RESULTS / "tutorial.png")


if __name__ == "__main__":
    main()
