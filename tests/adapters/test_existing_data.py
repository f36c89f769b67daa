"""`import`, `export` and `suggest`."""

import csv
import json
import shutil

import h5py
import numpy as np
import pytest
import toys
from adapters.kit import Project
from helpers import TOYS, toy_config

from active_rmi import Campaign

CONFIG = """[parameters]
a = { low = 1.1, high = 2 }
k = { low = 1, high = 3.14 }
[output]
fields = ["height", "slope"]
x = [0, 2]
y = [0, 1]
[learner]
surrogate = "pod-gp"
"""
POINTS = [{"a": a, "k": k} for a in (1.1, 1.5, 2) for k in (1, 1.7, 2.4, 3.14)]


def bare(file, params, frames=6):
    file.parent.mkdir(exist_ok=True)
    output = toys.wave(params)
    with h5py.File(file, "w") as target:
        target["inputs"] = np.float32([[params["a"], params["k"], t] for t in toys.T[:frames]])
        target["fields"] = np.float32(np.stack([output["height"], output["slope"]], axis=1)[:frames])


def contents(folder):
    return {
        file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()
    }


def status(cli):
    return json.loads(cli("status", "--dir", "c", "--json").out)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "my.toml").write_text(CONFIG)
    for index, params in enumerate(POINTS):
        bare(tmp_path / f"data/simulation_{index + 1:04d}.h5", params)
    return tmp_path / "data"


def test_imported_runs_alone_make_a_campaign(cli, data):
    bare(data / "simulation_0000.h5", {"a": 1.2, "k": 2}, frames=3)
    bare(data / "wide.h5", {"a": 5, "k": 2})
    bare(data / "twin.h5", POINTS[3])
    (data / "cut\x1b[2J.h5").write_bytes((data / "twin.h5").read_bytes()[:900])
    before = contents(data)
    done = cli("import", "data", "--config", "my.toml", "--dir", "c")
    assert done.code == 0 and "Imported 12 runs into c. 1 were there already, and 3 rejected" in done.out
    for reason in (
        "0000.h5: t covers 0 to 0.4",
        "wide.h5: a = 5 is outside",
        "cut [2J.h5 is damaged",
        "Cross-v",
    ):
        assert reason in done.out
    assert "Imported 0 runs" in cli("import", "data", "--dir", "c").out
    assert [run["params"] for run in status(cli)["runs"]] == POINTS and status(cli)["spent"] == 0
    assert cli("predict", "a=1.7", "k=2", "--dir", "c", "-o", "p.h5").code == 0
    with h5py.File("p.h5", locking=False) as file:
        np.testing.assert_allclose(file["fields"][:, 0], toys.wave({"a": 1.7, "k": 2})["height"], atol=0.05)
    assert "has no simulator" in cli("loop", "--budget", 4, "--dir", "c").err
    assert contents(data) == before


def test_a_campaign_with_no_simulator_uses_its_initial_state_and_may_gain_one(cli, data, tmp_path):
    (tmp_path / "start.py").write_text(
        "import numpy as np\ndef state(params):\n    open('asked', 'a').write('x')\n"
        "    return {'height': np.full((8, 16), params['a'])}\n"
    )
    (tmp_path / "my.toml").write_text(f"{CONFIG}[simulator]\ninitial_state = 'start.py:state'")
    assert cli("import", "data", "--config", "my.toml", "--dir", "c").code == 0
    assert len((tmp_path / "asked").read_text()) > len(POINTS)
    (tmp_path / "sim.py").write_text(
        TOYS.read_text() + "def run(params, workdir):\n    return wave(params) | {'x': None, 'y': None}\n"
    )
    (tmp_path / "my.toml").write_text(f"{CONFIG}[simulator]\nfunction = 'sim.py:run'")
    assert cli("loop", "--budget", 1, "--config", "my.toml", "--dir", "c", "--executor", "local").code == 0
    assert (status(cli)["spent"], status(cli)["completed"]) == (1, 13)


def test_float32_results_answer_suggestions_and_cost_budget(cli, data, tmp_path):
    done = cli("suggest", 4, "--config", "my.toml", "--dir", "c")
    points = [{name: float(v) for name, v in row.items()} for row in csv.DictReader(done.out.splitlines())]
    assert points == [run["params"] for run in status(cli)["runs"]] and status(cli)["pending"] == 4
    retyped = {name: round(value, 4) for name, value in points[2].items()}
    for index, params in enumerate([*points[:2], retyped, POINTS[5]]):
        bare(tmp_path / f"back/{index}.h5", params)
    for _ in range(2):
        assert cli("import", "back", "--dir", "c", "--no-fit").code == 0
    after = status(cli)
    assert (after["budget"], after["spent"], after["completed"], after["pending"]) == (4, 4, 4, 1)
    assert [run["params"] for run in after["runs"]] == [*points[:2], retyped, points[3], POINTS[5]]
    assert cli("suggest", "--pending", "--dir", "c").out.splitlines()[1:] == done.out.splitlines()[4:]


def test_a_table_of_run_folders_is_read_and_read_again_by_the_reader(cli, tmp_path):
    project = Project(tmp_path)
    asked = project.campaign.ask(3)
    rows = [f"{run.params['k']!r};{run.params['a']!r}".replace(".", ",") for run in asked]
    (tmp_path / "old/1").mkdir(parents=True)
    (tmp_path / "old/1/out.txt").write_text("1 2 6")
    table = f"\ufeffMy runs\nK;A;Folder;Failure\n{rows[0]};old\\1\n\n{rows[1]};old\\2\n{rows[2]};;tangled\n"
    (tmp_path / "runs.csv").write_text(table, newline="\r\n")
    done = cli("import", "runs.csv", "--dir", "c")
    assert "Rejected line 5 (old/2): there is no old/2" in done.out
    runs = status(cli)["runs"]
    assert [(run["state"], run["reason"]) for run in runs] == [
        ("completed", None),
        ("pending", None),
        ("failed", "tangled"),
    ]
    project.edit("reader.py", '"height"', '"depth"')
    assert "Imported 0 runs" in cli("import", "runs.csv", "--dir", "c").out
    assert project.campaign.store.layout.names == ("depth",) and status(cli)["completed"] == 1


def test_a_row_that_has_slipped_against_its_file_is_rejected(cli, data, tmp_path):
    (tmp_path / "runs.csv").write_text("a,k,file\n1.1,1,data/simulation_0001.h5\n2,1,data/simulation_0002.h5")
    done = cli("import", "runs.csv", "--config", "my.toml", "--dir", "c")
    assert "Imported 1 runs" in done.out and "was simulated at {'a': 1.1, 'k': 1.7}" in done.out


def test_an_export_has_professors_list_and_imports_unchanged(cli, tmp_path):
    campaign = Campaign("c", toy_config())
    for params in POINTS[:2]:
        campaign.tell(params | {"a": 4 / 3}, toys.wave(params))
        assert cli("export", "--dir", "c", "-o", "out").code == 0
    listed = (tmp_path / "out/filelist.txt").read_text().splitlines()
    assert listed == [f"simulation_000{run}.h5 {frame}" for run in range(2) for frame in range(6)]
    again = Campaign("d", toy_config()).import_runs("out").added
    for run, copy in zip(campaign.status().runs, again, strict=True):
        with h5py.File(run.file, locking=False) as first, h5py.File(copy.file, locking=False) as second:
            assert run.params == copy.params and np.array_equal(np.float32(first["fields"]), second["fields"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("import nowhere --config my.toml --dir c", "There is no nowhere"),
        ("import . --config my.toml --dir c", "holds no .h5 files"),
        ("import data --config my.toml --dir data", "stay untouched"),
        ("import data --config burgers --dir c", "does not name its fields"),
        ("import points.csv --config my.toml --dir c", "needs a column named folder"),
        ("suggest 0 --config my.toml --dir c", "Ask for 1"),
        ("suggest 2 --config my.toml --dir c -o points.csv", "holds more than earlier suggestions"),
        ("export --dir made -o data", "belongs to another data set"),
        ("reread --dir made", "no reader"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, data, tmp_path, command, message):
    shutil.rmtree(data)
    bare(data / "simulation_0000.h5", {"a": 0.8, "k": 1})
    (tmp_path / "points.csv").write_text("a,k,note,by\n1.5,2,x,y\n")
    Campaign("made", toy_config()).tell(POINTS[0], toys.wave(POINTS[0]))
    before = contents(tmp_path)
    done = cli(*command.split())
    assert done.code == 2 and message in done.err and contents(tmp_path) == before
