"""Real schedulers and worker processes, on the loopback address."""

import json
import logging
import os
import signal
import subprocess
import sys
import time

import dask
import psutil
import pytest
from distributed import Client

import probseg
from probseg import InputError, ProbsegWarning, cluster, parallel
from tests.cohort.examples import cohort, stamps, summary

NAMES = [f"case{index}" for index in range(20)]


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


@pytest.fixture
def start():
    started = []

    def process(module, *words):
        started.append(subprocess.Popen([sys.executable, "-m", module, *map(str, words)], start_new_session=True))
        return started[-1]

    yield process
    for each in started:
        if each.poll() is None:
            os.killpg(each.pid, signal.SIGKILL)
        each.wait()


def test_a_killed_worker_loses_no_case(tmp_path, start):
    images, seeds = cohort(tmp_path, NAMES)
    out, card = tmp_path / "out", tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--scheduler-file", card]
    start("dask", "scheduler", "--port", 0, *local)
    workers = [start("dask", "worker", "--nthreads", 1, "--no-nanny", *local) for _ in range(2)]
    with Client(scheduler_file=card, timeout=120, set_as_default=False) as client:
        client.wait_for_workers(2)
        address = json.loads(card.read_text())["address"]
        run = start("probseg", "walk", images, "--seeds", seeds, "-o", out, "--scheduler", address)
        wait_for(lambda: stamps(out))
        workers[0].kill()
        assert len(stamps(out)) < len(NAMES)
        assert run.wait() == 0
        assert [row["status"] for row in summary(out).values()] == ["ok"] * len(NAMES)
        assert not list(out.rglob(".partial*"))
        assert not probseg.run("walk", images, tmp_path / "own", seeds=seeds, client=client, part=(1, 10)).failed
    probseg.run("walk", images, tmp_path / "here", seeds=seeds, part=(1, 10))
    for name in stamps(tmp_path / "here"):
        assert len({(tmp_path / folder / name).read_bytes() for folder in ("out", "own", "here")}) == 1


def test_a_killed_run_resumes_and_listened_only_on_loopback(tmp_path, start):
    images, seeds = cohort(tmp_path, NAMES)
    (images / "case7.nii.gz").write_bytes(b"nonsense")
    out = tmp_path / "out"
    run = start("probseg", "walk", images, "--seeds", seeds, "-o", out, "--jobs", 2)
    wait_for(lambda: stamps(out))
    family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
    listening = {link.laddr.ip for process in family for link in process.net_connections() if link.status == "LISTEN"}
    wait_for(lambda: len(stamps(out)) >= 4)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    assert listening == {"127.0.0.1"}
    records = [json.loads(path.read_text()) for path in (out / "records").glob("case*.json")]
    finished = {f"{record['id']}_dseg.nii.gz" for record in records if record["status"] == "ok"}
    before = stamps(out)
    again = probseg.run("walk", images, out, seeds=seeds)
    assert 0 < again.kept == len(finished) < len(NAMES) - 1
    assert [row["id"] for row in again.failed] == ["case7"]
    assert all(stamps(out)[name] == before[name] for name in finished)
    assert not list(out.rglob(".partial*"))


def test_an_item_that_kills_its_workers_fails_alone():
    def halve(value):
        return value // 2 if value != 4 else os._exit(1)

    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), probseg.workers(jobs=1):
        assert list(cluster.distribute(halve, [2, 4, 6], lost=str)) == [1, "4", 3]


def test_workers_times_threads_stays_within_the_cores(monkeypatch):
    monkeypatch.setattr(parallel, "available_cores", lambda: 8)
    assert cluster.share_cores(3, None) == (3, 2)
    with pytest.warns(ProbsegWarning, match=r"available cores \(8\)"):
        assert [cluster.share_cores(16, None), cluster.share_cores(4, 4)] == [(8, 1), (4, 2)]


def test_jobs_and_a_scheduler_exclude_each_other():
    with pytest.raises(InputError, match="only one"), probseg.workers(jobs=2, client=object()):
        pass


def test_a_local_workers_notices_reach_the_caller(caplog):
    with probseg.workers(jobs=1):
        list(cluster.distribute(logging.getLogger("probseg").info, ["compiling"]))
        wait_for(lambda: "compiling" in caplog.messages)
