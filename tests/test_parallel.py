import multiprocessing
import os
import threading

import pytest

import probseg
from probseg import parallel
from probseg.errors import collect_warnings, warn
from probseg.parallel import map_blocks, map_threads
from probseg.progress import watch


def squares():
    with probseg.threads(2):
        return map_threads(lambda outer: sum(map_threads(lambda inner: inner * outer, [outer, 0])), range(20))


def test_nested_calls_keep_their_order():
    assert squares() == [value**2 for value in range(20)]


def test_blocks_do_not_depend_on_the_thread_count():
    for count in (1, 3):
        with probseg.threads(count):
            assert map_blocks(lambda *block: block, 10, 4) == [(0, 4), (4, 8), (8, 10)]


@pytest.mark.parametrize("count", [1, 2])
def test_warnings_from_threads_reach_the_caller(count):
    with probseg.threads(count), collect_warnings() as collected:
        map_threads(warn, ["first", "second"])
    assert sorted(collected) == ["first", "second"]


def test_two_threads_run_at_once():
    meeting = threading.Barrier(2, timeout=60)
    with probseg.threads(2):
        assert sorted(map_threads(lambda _: meeting.wait(), range(2))) == [0, 1]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
def test_a_forked_child_gets_its_own_pool():
    expected = squares()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(squares).get(60) == expected


def test_a_watcher_cancels_by_raising():
    def cancel(stage, done, total):
        raise KeyError(stage)

    started = []
    with probseg.threads(2), watch(cancel), pytest.raises(KeyError, match="Counting"):
        map_threads(started.append, range(1000), "Counting")
    assert len(started) < 10


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "9000000 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(parallel, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    assert parallel.available_cores() == cores
