"""Damaged files, full disks, missing locks, and rivals for one run or one campaign."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import pytest
import toys
from faults.rig import finish
from faults.sandbox import lacking
from helpers import WAVE, wait_until

from active_rmi import ActiveRmiError, Campaign, InputError
from active_rmi.data.run import Proposal
from active_rmi.executors.slot import SUPERVISOR_COMMAND
from active_rmi.store import Manifest, Store

POINT = {"a": 1.5, "k": 2.0}
NO_LOCKS = """#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
int flock(int file, int how) { errno = ENOLCK; return -1; }
int lockf(int file, int how, off_t length) { return flock(file, how); }
int control(int file, int what, long argument) {
    int locking = what == F_SETLK || what == F_SETLKW || what == F_OFD_SETLK || what == F_OFD_SETLKW;
    return locking ? flock(file, what) : syscall(SYS_fcntl, file, what, argument);
}
__asm__(".globl fcntl, fcntl64; .set fcntl, control; .set fcntl64, control");
"""


def truncate(file):
    os.truncate(file, file.stat().st_size // 2)


def corrupt_a_frame(file):
    with h5py.File(file, locking=False) as opened:
        offset = opened["fields"].id.get_chunk_info(1).byte_offset
    with file.open("rb+") as opened:
        opened.seek(offset + 20)
        opened.write(b"damage")


def test_damaged_files_are_set_aside_by_name_and_their_runs_made_again_for_free(rig, cli, caplog):
    runs = rig.campaign.run(6, sync=True).status.runs
    model, last_round = rig.dir / "model.json", rig.dir / "rounds/000000.json"
    for file in (runs[1].file, model, last_round):
        truncate(file)
    corrupt_a_frame(runs[4].file)
    assert cli("status", "--dir", rig.dir).code == 0
    assert cli("predict", "a=1.5", "k=2", "--dir", rig.dir, "-o", "p.h5").code == 0
    assert all(f"{runs[index].file} is damaged" in caplog.text for index in (1, 4))
    status = rig.campaign.run(6, sync=True).status
    for file in (runs[1].file, runs[4].file, model, last_round):
        assert f"{file} is damaged, and was set aside" in caplog.text
        assert file.with_name(f"{file.name}.damaged-1").exists()
    assert (status.spent, status.completed, status.assessment.runs) == (6, 6, 6)
    assert rig.runs("finished") == [0, 1, 1, 2, 3, 4, 4, 5]


def test_a_damaged_run_from_elsewhere_can_be_imported_or_told_again(tmp_path):
    campaign = Campaign(tmp_path / "c", {"parameters": WAVE})
    runs = [campaign.tell(point, toys.wave(point)) for point in (POINT, POINT | {"a": 1.1})]
    campaign.export(tmp_path / "out")
    truncate(runs[0].file)
    assert [run.id for run in campaign.import_runs(tmp_path / "out").added] == [0]
    corrupt_a_frame(runs[1].file)
    assert campaign.tell(runs[1], toys.wave(runs[1].params)).id == 1
    assert (campaign.status().completed, campaign.status().spent) == (2, 0)


def test_a_damaged_record_is_named(rig, cli):
    rig.campaign.tell(POINT, toys.wave(POINT))
    truncate(rig.dir / "runs/0000/proposal.json")
    done = cli("status", "--dir", rig.dir)
    assert done.code == 1 and "0000/proposal.json is damaged" in done.err


@pytest.mark.slow
def test_drafts_of_killed_writers_are_cleared_and_those_of_live_ones_kept(rig):
    rig.campaign.run(1)
    write = (
        "import pathlib, sys, active_rmi.io.atomic as a\n"
        "with a.publishing(pathlib.Path(sys.argv[1])) as draft:\n"
        "    draft.touch(); print(draft, flush=True); input()"
    )
    dead, live = (
        subprocess.Popen([sys.executable, "-c", write, target], stdin=-1, stdout=-1, text=True)
        for target in (rig.dir / "runs/0000/result.h5", rig.dir / "notes")
    )
    kept = [writer.stdout.readline().strip() for writer in (dead, live)][1]
    dead.kill()
    dead.communicate()
    rig.campaign.run(1)
    assert list(map(str, rig.dir.rglob("*.part"))) == [kept]
    live.communicate("\n")


def supervised_attempt(rig):
    """One that no driver can reach, as on a node that Ray counts as dead."""
    store = Store(rig.dir)
    store.save_manifest(Manifest(config=rig.campaign.config))
    return subprocess.Popen(
        [*SUPERVISOR_COMMAND, store.new_attempt(store.add(Proposal(POINT, "test")).id).folder]
    )


def test_an_attempt_that_was_given_up_cannot_publish_though_it_is_already_storing(rig):
    rig.hold("storing")
    cut_off, store = supervised_attempt(rig), Store(rig.dir)
    wait_until(lambda: rig.runs("storing"))
    store.new_attempt(0)
    rig.release()
    cut_off.wait()
    assert store.run(0).state == "pending" and not list(rig.dir.rglob("*.h5*"))
    assert not store.attempts(0)[0].is_rescued


@pytest.mark.slow
def test_an_attempt_that_was_given_up_ends_its_own_simulation(rig):
    rig.hold("all")
    cut_off = supervised_attempt(rig)
    wait_until(lambda: rig.runs("started"))
    Store(rig.dir).new_attempt(0)
    cut_off.wait(120)
    assert not rig.stragglers() and not rig.runs("finished") and rig.campaign.status().failed == 0


@pytest.mark.slow
def test_a_claim_from_another_machine_holds_until_it_falls_silent(rig):
    rig.campaign.run(1)
    claim = rig.dir / "drivers/7.json"
    claim.write_text(json.dumps({"host": "elsewhere", "pid": 1, "started": 0, "token": "t", "loop": True}))
    with pytest.raises(InputError, match="Process 1 on elsewhere is already running"):
        rig.campaign.run(2)
    assert rig.campaign.stop() and (rig.dir / "drivers/t.stop").exists()
    os.utime(claim, (time.time() - 600,) * 2)
    assert rig.campaign.run(2).ending == "budget" and not list(claim.parent.iterdir())


def test_a_driver_that_was_taken_for_dead_starts_nothing_more(rig):
    def take_over(progress):
        if progress.running:
            (rig.dir / "drivers/1.json").write_text('{"token": "a rival"}')

    with pytest.raises(ActiveRmiError, match="no longer holds the campaign"):
        rig.campaign.run(9, report=take_over)
    assert rig.runs("finished") == [0, 1] and (rig.dir / "drivers/1.json").exists()


def test_two_writers_never_give_out_one_id(rig):
    stores = Store(rig.dir), Store(rig.dir)
    assert [stores[turn].add(Proposal(POINT, "test")).id for turn in (0, 1, 0, 0, 1)] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("shared_home", [True, False])
def test_a_result_that_was_rescued_on_another_node_is_not_simulated_again(rig, monkeypatch, shared_home):
    node, unmounted = rig.folder / "node", rig.folder / "unmounted"
    node.mkdir()
    rig.hold("storing")
    with monkeypatch.context() as there:
        there.setenv("HOME", str(rig.folder if shared_home else rig.folder / "none"))
        there.setenv("TMPDIR", str(node))
        worker = supervised_attempt(rig)
    wait_until(lambda: rig.runs("storing"))
    [attempt] = Store(rig.dir).attempts(0)
    attempt.outbox.rmdir()  # so that storing fails
    rig.release()
    worker.wait()
    node.rename(unmounted)
    if not shared_home:
        with pytest.raises(ActiveRmiError, match=f"{node}/active-rmi.* cannot be seen from here. Copy it to"):
            rig.campaign.run(1)
        shutil.copy(next(unmounted.glob("*.h5")), attempt.fetched_rescue)
    assert rig.campaign.run(1).status.completed == 1 and rig.runs("finished") == [0]
    assert not attempt.is_rescued and not list(rig.folder.glob(".cache/*"))


@pytest.mark.slow
def test_a_disk_that_fills_loses_no_finished_run(rig):
    if reason := lacking("mount"):
        pytest.skip(reason)
    rig.dir.mkdir()
    mount = ["unshare", "-m", "sh", "-ec", 'mount -t tmpfs -o size=1m none "$0"; echo; read closed', rig.dir]
    with subprocess.Popen(mount, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        inside = ["nsenter", "-t", str(holder.pid), "-m"]
        rig.hold(2, 3)
        driver = rig.loop(5, inside=inside)
        rig.wait_for(lambda: len(rig.runs("started")) == 4, driver)
        subprocess.run([*inside, "dd", "if=/dev/zero", f"of={rig.dir}/filler"], capture_output=True)
        rig.release()
        said = finish(driver, 1)
        rescued = Path(re.search(r"Its result waits in (\S+)\. Make room", said)[1])
        assert rescued.stat().st_mode & 0o077 == 0
        assert "2 completed, 0 failed, 2 pending" in finish(
            rig.start("status", "--dir", rig.dir, inside=inside)
        )
        subprocess.run([*inside, "rm", rig.dir / "filler"], check=True)
        assert "5 completed, 0 failed, 0 pending" in finish(rig.loop(5, inside=inside))
        assert not subprocess.check_output([*inside, "find", rig.dir, "-name", "*.part"])
    assert rig.runs("finished") == [0, 1, 2, 3, 4] and not rescued.exists()


@pytest.mark.slow
def test_all_works_where_file_locks_do_not(rig):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    library = rig.folder / "no_locks.so"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=NO_LOCKS, text=True, check=True
    )
    inside = ["env", f"LD_PRELOAD={library}"]
    lock = "import fcntl; fcntl.lockf(open('lock', 'w'), fcntl.LOCK_EX)"
    assert (
        b"No locks" in subprocess.run([*inside, sys.executable, "-c", lock], cwd=rig.folder, stderr=-1).stderr
    )
    rig.hold(3)
    driver = rig.loop(4, inside=inside)
    rig.wait_for(lambda: 3 in rig.runs("started"), driver)
    assert "already running" in finish(rig.loop(4, inside=inside), 2)
    finish(rig.start("stop", "--dir", rig.dir, inside=inside))
    driver.kill()
    wait_until(lambda: not rig.stragglers())
    rig.release()
    assert "4 completed" in finish(rig.loop(4, inside=inside))
    for command in (["predict", "a=1.5", "k=2", "-o", "p.h5"], ["status"]):
        finish(rig.start(*command, "--dir", rig.dir, inside=inside))
