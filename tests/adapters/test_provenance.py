"""Which simulator made a run, and where its files are after a move."""

import hashlib
import json
import os
import shutil
import sys
from contextlib import closing

import pytest
from adapters.kit import READER, Project, write_program
from helpers import WAVE, toy_config

from active_rmi import ActiveRmiError, Campaign, InputError
from active_rmi.executors.local import LocalExecutor
from active_rmi.executors.watch import Watch
from active_rmi.io.runfile import read_fields
from active_rmi.io.sources import plugin_version
from active_rmi.workflows.evaluation.run_cache import open_cache, simulate_all

MODEL = """import numpy as np
{head}
def simulate(params, workdir, table=None):
    return {{"t": [0, 1], "x": [0, 1], "u": np.full((2, 2), {gain}) + [0, params["a"]]}}
"""
MAIN = "import sys; np.savez('out.npz', **simulate({'a': float(sys.argv[1])}, None))\n"
CONFIG = """[parameters]
a = { low = 1, high = 2 }
[simulator]
function = "model.py:simulate"
[execution]
executor = "local"
workers = 1
"""


def run_one_more(campaign):
    """Without the learner, whose start would take most of each test's time."""
    campaign.store.save_manifest(campaign._checked_manifest())
    point = dict.fromkeys(campaign.config.parameters, 1 + len(campaign.store.runs()) / 16)
    with closing(LocalExecutor(campaign.config.execution)) as executor:
        return simulate_all(campaign.store, [point], executor)[0]


def gain(run):
    return read_fields(run.file).values[0, 0, 0, 0]


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "model.py").write_text(MODEL.format(head="from gains import GAIN", gain="GAIN"))
    (folder / "gains.py").write_text("GAIN = 1\n")
    (folder / "c.toml").write_text(CONFIG)
    yield folder
    sys.modules.pop("gains", None)


@pytest.mark.parametrize("way", ["import", "module", "script", "path", "option", "argument", "deck"])
def test_a_change_to_what_the_simulator_relies_on_is_refused_with_the_difference(project, monkeypatch, way):
    edited, words = project / "gains.py", ["{{ a }}"]
    model = (project / "model.py").read_text()
    if way in ("option", "argument", "deck"):
        edited = project / "gains.txt"
        edited.write_text("GAIN = 1\n")
        model = MODEL.format(head="", gain=f"float(open('{edited}').read()[6:])")
        (project / "model.py").write_text(model)
    write_program(project / "hydro", f"#!{sys.executable}\n{model}{MAIN}")
    (project / "deck").write_text(f"table={edited}\n")
    monkeypatch.syspath_prepend(project if way == "module" else project / "nothing")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{project}")
    simulator = {
        "import": {"function": f"{project}/model.py:simulate"},
        "module": {"function": "model:simulate"},
        "script": {"command": ["./hydro", *words]},
        "path": {"command": ["env", "hydro", *words], "folder": str(project.parent)},
        "option": {"function": f"{project}/model.py:simulate", "options": {"table": str(edited)}},
        "argument": {"command": ["./hydro", *words, f"--table={edited}"]},
        "deck": {"command": ["./hydro", *words], "templates": ["deck"]},
    }[way]
    config = toy_config() | {
        "parameters": {"a": WAVE["a"]},
        "simulator": {"folder": str(project), "reader": "npz"} | simulator,
    }
    first = run_one_more(Campaign(project / "c", config))
    sys.modules.pop("model", None)
    edited.write_text("GAIN = 12\n")
    with pytest.raises(InputError, match=r"-GAIN = 1\n\+GAIN = 12"):
        Campaign(project / "c").run(9)
    second = run_one_more(Campaign(project / "c", accept_changes=True))
    assert (gain(first), gain(second)) == (1, 12) and None is not first.version != second.version


@pytest.mark.parametrize("name", ["model.py", "gains.py"])
def test_an_edit_during_the_loop_halts_it_and_costs_no_budget(project, cli, name):
    file, text = project / name, (project / name).read_text()
    campaign = Campaign(project / "c", project / "c.toml", strategy="sobol", surrogate="pod-gp")
    with pytest.raises(ActiveRmiError, match=r"no longer that of the earlier runs: .* has changed"):
        campaign.run(4, report=lambda progress: progress.completed and file.write_text(f"{text}GAIN = 2\n"))
    file.write_text(f"# A comment is free.\n{text}")
    assert [gain(run) for run in campaign.run(4).status.runs] == [1] * 4
    runs = json.loads(cli("status", "--json", "--dir", campaign.folder).out)["runs"]
    assert len({run["version"] for run in runs}) == 1 and runs[0]["version"]


def test_a_run_during_which_its_program_changed_is_not_kept(tmp_path):
    project = Project(tmp_path, after='echo "true" >> "$0"; exit')
    with pytest.raises(ActiveRmiError, match="solver has changed"):
        run_one_more(project.campaign)
    assert [run.state for run in project.campaign.status().runs] == ["pending"]


def test_a_log_that_the_simulator_appends_to_is_no_input(tmp_path):
    (tmp_path / "log").write_text("from an earlier campaign\n")
    config = toy_config(log=str(tmp_path / "log"))
    first, second = (run_one_more(Campaign(tmp_path / "c", config)) for _ in range(2))
    assert first.version == second.version and second.file


def test_libraries_and_a_reader_that_shares_a_module_are_not_tracked(tmp_path):
    project = Project(tmp_path, command=["{{ python }}", "wrap.py"], files=["solver"])
    (tmp_path / "wrap.py").write_text("import os, numpy, reader, active_rmi.errors\nos.system('./solver')\n")
    run_one_more(project.campaign)
    assert project.campaign.store.manifest.dependencies == {"module reader": "import numpy as np"}


def test_a_big_file_is_hashed_once(tmp_path, monkeypatch):
    for name in ("mesh", "table"):
        (tmp_path / name).write_bytes(bytes(10**6))
    project = Project(tmp_path, command=["./solver", str(tmp_path / "table")], files=["mesh"])
    run = run_one_more(project.campaign)
    monkeypatch.delattr(hashlib, "file_digest")
    Watch(project.campaign.store.attempts(run.id)[-1]).finish()
    monkeypatch.undo()
    (tmp_path / "table").write_bytes(bytes([1]) * 10**6)
    with pytest.raises(InputError, match="table\n"):
        project.campaign.run(9)


def test_a_plug_ins_version_follows_its_modules_but_not_its_place(project):
    (project / "eos").mkdir()
    (project / "eos/__init__.py").write_text("from . import copper\n")
    (project / "eos/copper.py").write_text("GAIN = 1\n")
    (project / "gains.py").write_text("import eos\n")
    copy = shutil.copytree(project, project.with_name("copy"))
    assert plugin_version(f"{project}/model.py:simulate") == plugin_version(f"{copy}/model.py:simulate")
    (copy / "eos/copper.py").write_text("GAIN = 2\n")
    assert plugin_version(f"{project}/model.py:simulate") != plugin_version(f"{copy}/model.py:simulate")
    assert plugin_version("pod-gp") != plugin_version("local-gp")


def forget_location(campaign):
    record = json.loads((campaign / "campaign.json").read_text())
    del record["location"]
    (campaign / "campaign.json").write_text(json.dumps(record))


@pytest.mark.parametrize("recorded", [True, False])
def test_a_copied_project_runs_its_own_simulator(project, recorded):
    run_one_more(Campaign(project / "results/c", project / "c.toml"))
    if not recorded:
        forget_location(project / "results/c")
    copy = shutil.copytree(project, project.with_name("copy"))
    (copy / "gains.py").write_text("GAIN = 12\n")
    assert gain(run_one_more(Campaign(copy / "results/c", accept_changes=True))) == 12
    assert gain(run_one_more(Campaign(project / "results/c"))) == 1


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("alone", [True, False])
def test_decks_imported_output_and_caches_are_found_after_a_move(tmp_path, recorded, alone):
    project = Project(tmp_path / "project")
    (project.folder / "raw").mkdir()
    (project.folder / "raw/out.txt").write_text("1.5 2 6")
    (project.folder / "runs.csv").write_text("a,k,folder\n1.5,2,raw\n")
    project.campaign.import_runs(project.folder / "runs.csv")
    open_cache(project.folder / "c/held-out", project.config)
    if not recorded:
        forget_location(project.folder / "c")
    (tmp_path / "else/where").mkdir(parents=True)
    if alone:
        home, moved = project.folder, (project.folder / "c").rename(tmp_path / "else/where/c")
    else:
        home = project.folder.rename(tmp_path / "else/where/new")
        moved = home / "c"
    (home / "reader.py").write_text(READER.replace("a * np.sin", "7 + 0 * np.sin"))
    assert [gain(run) for run in Campaign(moved).reread()] == [7]
    assert gain(run_one_more(Campaign(moved))) == 7
    assert Campaign(moved / "held-out").config.simulator == Campaign(moved).config.simulator
    assert Campaign(moved).config.simulator.folder == str(home)
