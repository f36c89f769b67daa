"""The package as users install it, away from the checkout."""

import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_beside_a_users_own_simulators_file(tmp_path, source):
    target = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
        [target] = tmp_path.glob("*.whl")
        names = zipfile.ZipFile(target).namelist()
        assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"active_rmi"}
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "--no-deps", target], check=True)
    # The dependencies are borrowed. A folder named in a .pth file brings no editable install along.
    site = next((tmp_path / "env").glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    home = tmp_path / "home"
    home.mkdir()
    (home / "simulators.py").write_text("raise SystemExit('the wrong simulators')")
    loop = [tmp_path / "env/bin/active-rmi", "loop", "--budget", "8"]
    done = subprocess.run(loop, cwd=home, stdout=subprocess.PIPE, text=True, check=True)
    assert "8 completed, 0 failed" in done.stdout
    for arguments in (["init", "executable"], ["check", "--config", "executable.toml", "--run"]):
        subprocess.run([loop[0], *arguments], cwd=home, check=True)
    assert list(site.glob("active_rmi/simulators/**/*.nbi")), "the installed solver was not the one that ran"
