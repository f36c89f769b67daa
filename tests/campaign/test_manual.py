"""The manual's examples run as they are written, its links lead somewhere, and its reference is whole."""

import inspect
import os
import re
import shutil
import subprocess
import sys
import tomllib
from functools import reduce
from pathlib import Path

import pytest

import active_rmi

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
EXAMPLE = re.compile(r"(?:<!-- (file|needs): (.*?) -->\n)?```(sh|python|toml)\n((?s:.*?))```")
# What a page's reader is taken to have, besides the demo's campaign.
GIVEN = {
    "campaigns.md": r"printf 'b,q,s\n0.2,7,1\n' > points.csv",
    "existing-data.md": "active-rmi export -o all; mkdir simulations; mv all/*000[0-6].h5 simulations\n"
    "active-rmi init data",
}
TESTED_ELSEWHERE = {"formats.md": "```", "existing-data.md": "from libensemble"}


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, check=True, timeout=900)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    run(["active-rmi", "loop", "--budget", "32"], folder := tmp_path_factory.mktemp("demo"))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name in PAGES if EXAMPLE.search(PAGES[name].read_text())])
def test_the_examples_run_in_order(page, demo, tmp_path):
    folder = shutil.copytree(demo, tmp_path / "home")
    if page == "simulators.md":
        (folder / "deck.lua").touch()
    script = ["set -e", GIVEN.get(page, "")]
    for number, example in enumerate(EXAMPLE.finditer(PAGES[page].read_text())):
        note, name, language, text = example.groups()
        if note == "needs" or TESTED_ELSEWHERE.get(page, "\0") in example[0]:
            continue
        (file := folder / (name or f"example_{number}.{language}")).write_text(text)
        if language == "toml":  # a single table needs parameters beside it
            whole = {"extends", "parameters"} & tomllib.loads(text).keys()
            (folder / "checked.toml").write_text(
                text + "[parameters]\na = { low = 0, high = 1 }" * (not whole)
            )
            active_rmi.load_config(folder / "checked.toml")
        else:
            script.append(text if language == "sh" else f"python {file}")
    run(["bash", "-c", "\n".join(script)], folder)


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                name,
                anchor,
            )


def test_the_reference_has_every_public_call_with_its_arguments():
    text = PAGES["api.md"].read_text()
    listed = dict(re.findall(r"^\| `([\w.]+)\((.*?)\)` \|", text.replace("`to_xarray()`", ""), re.M))
    methods = inspect.getmembers(active_rmi.Campaign, inspect.isroutine)
    assert listed.keys() >= {f"Campaign.{name}" for name, _ in methods if not name.startswith("_")}
    assert all(name in listed or f"`{name}`" in text for name in active_rmi.__all__)
    for name, arguments in listed.items():
        parameters = inspect.signature(reduce(getattr, name.split("."), active_rmi)).parameters
        assert re.findall(r"\w+", arguments) == [own for own in parameters if own != "self"], name


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["function", "executable", "data"])
def test_each_of_the_readmes_ways_in_ends_in_a_model(kind, demo, tmp_path):
    [commands] = re.findall(rf"`(active-rmi init {kind})` \| `(.*?)` \|", PAGES["README.md"].read_text())
    runs = active_rmi.Campaign.open(demo / "results/impact").status().runs[:6]
    rows = [[*map(str, run.params.values()), str(run.file)] for run in runs]
    (tmp_path / "runs.csv").write_text("\n".join(map(",".join, [["b", "q", "s", "folder"], *rows])))
    run(["bash", "-c", " && ".join(commands)], tmp_path)
    assert 0 < active_rmi.Campaign.open(tmp_path / "results" / kind).status().assessment.space_error < 0.1
