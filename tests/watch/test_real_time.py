"""The watcher in real time, over a mock of CUDA and NCCL whose waits the tests control."""

import json
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from waiting import wait_until

QUICK = ("--stall-limit", "200ms")
PYTHONS = sorted({sys.executable, *filter(None, os.environ.get("RANKLE_PYTHONS", "").split(":"))})


@pytest.fixture(scope="module")
def gpu(compiled, build_folder):
    if not (build_folder / "lib/rankle/librankle_watch.so").exists():
        pytest.skip("built without CUDA")
    return compiled("idle_gpu.cpp", "-shared", "-fPIC")


@pytest.fixture(scope="module")
def rank(compiled, gpu):
    return compiled("rank.cpp", gpu)


@pytest.fixture
def launch(rank, tmp_path):
    """A launcher's command line for ranks that take the given steps."""

    def command(*steps, variables=("RANK", "WORLD_SIZE"), program=(rank,)):
        starts = [
            f"{variables[0]}={i} {variables[1]}={len(steps)} RANKS={len(steps)} HOLD={tmp_path}/hold{i} "
            f"{shlex.join(map(str, program))} {words} &"
            for i, words in enumerate(steps)
        ]
        return ["sh", "-c", "\n".join([f"export MEET={tmp_path}/meet$$", *starts, "wait"])]

    return command


def start(rankle, out, *arguments, **popen):
    command = [rankle.path, "watch", "--out", out, *arguments]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True, **popen)


def stalls(rankle, command, **popen):
    outcome = rankle("watch", *QUICK, "--end-on-stall", "--", *command, timeout=60, **popen)
    assert outcome.status == 1, str(outcome)
    return outcome


@pytest.mark.parametrize(
    "variables",
    [("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("SLURM_PROCID", "SLURM_NTASKS")],
)
def test_a_needless_wait_names_the_call_the_collective_and_the_absent_rank(rankle, launch, variables):
    command = launch("reduce stream reduce hold device", "reduce stream sleep 60000", variables=variables)
    outcome = stalls(rankle, command)
    assert outcome.finding["kind"] == "sync-stall"
    for words in ("cudaDeviceSynchronize", "operation 2 of", "rank 1 has not issued", "tune at", "reduce_gradients at"):
        assert words in outcome.report
    pids = [int(ring.name.split("-")[-2]) for ring in outcome.out.glob("*.ring")]
    assert len(pids) == 2
    assert not any(Path(f"/proc/{pid}").exists() for pid in pids)


@pytest.mark.parametrize("steps", ["hold stream", "follow 5000 hold other-stream", "follow hold poll"])
def test_a_wait_by_name_is_a_hang_and_not_needless(rankle, launch, steps):
    outcome = stalls(rankle, launch(f"reduce {steps}", "sleep 60000"))
    assert outcome.finding["kind"] == "deadlock"
    assert "rank 1 has not issued" in outcome.finding["summary"]
    assert outcome.finding["stalls"] == []


def test_a_long_wait_behind_no_collective_is_not_a_finding(rankle, launch):
    outcome = rankle("watch", *QUICK, "--end-on-stall", "--", *launch("reduce hold other-stream"))
    assert outcome.status == 3
    assert "behind no collective" in outcome.report


def test_a_watchdog_that_polls_a_healthy_job_is_not_a_wait(rankle, launch):
    assert rankle("watch", "--stall-limit", "1s", "--end-on-stall", "--", *launch("watchdog 80")).status == 0


def test_the_job_goes_on_after_a_report(rankle, launch, tmp_path):
    with start(rankle, tmp_path / "out", *QUICK, "--", *launch("reduce hold device", "reduce")) as watch:
        wait_until((tmp_path / "out/result.json").exists)
        assert watch.poll() is None
        (tmp_path / "hold0").unlink()
    assert watch.returncode == 1
    assert "ran to its end" in (tmp_path / "out/report.txt").read_text()
    assert "sync-stall" in rankle("report", tmp_path / "out").stdout


def test_a_signal_asks_for_a_report(rankle, launch, tmp_path):
    report = tmp_path / "out/report.txt"

    def asked():
        watch.send_signal(signal.SIGUSR1)
        time.sleep(0.3)
        return report.exists() and "sync-stall" in report.read_text()

    with start(rankle, tmp_path / "out", "--stall-limit", "1h", "--", *launch("reduce hold device")) as watch:
        wait_until((tmp_path / "hold0").exists)
        wait_until(asked)
        (tmp_path / "hold0").unlink()


@pytest.mark.parametrize("name", ["USR1", "USR2", "TERM", "QUIT", "ALRM", "ABRT", "WINCH", "RTMIN"])
def test_a_signal_reaches_the_job_and_its_status_comes_back(rankle, gpu, tmp_path, name):
    script = f"trap 'exit 42' {name}; touch {tmp_path}/ready; while :; do sleep 0.05; done"
    with start(rankle, tmp_path / "out", "--job-status", "--", "bash", "-c", script) as watch:
        wait_until((tmp_path / "ready").exists)
        watch.send_signal(getattr(signal, f"SIG{name}"))
    assert watch.returncode == 42


def test_the_status_of_a_job_that_was_killed_is_a_shells(rankle, rank):
    assert rankle("watch", "--job-status", "--", rank, "die").status == 128 + signal.SIGKILL


def test_ranks_that_inherit_one_launchers_number_are_told_apart(rankle, launch):
    environment = os.environ | {"SLURM_PROCID": "0", "SLURM_NTASKS": "2"}
    variables = ("FORKED_RANK", "UNUSED")
    assert rankle("watch", "--", *launch("reduce", "reduce", variables=variables), env=environment).status == 0
    outcome = stalls(rankle, launch("reduce hold device", "sleep 60000", variables=variables), env=environment)
    assert "rank 1 has not issued" in outcome.finding["summary"]


@pytest.mark.parametrize("step", ["by-name", "by-entry-point"])
def test_a_call_that_is_taken_by_name_is_seen(rankle, launch, step):
    assert stalls(rankle, launch(f"reduce hold {step}", "sleep 60000")).finding["kind"] == "sync-stall"


@pytest.mark.parametrize("copied", [False, True])
def test_rings_survive_the_whole_job_being_killed(rankle, launch, tmp_path, copied):
    out = tmp_path / "out"
    environment = os.environ | ({"RANKLE_WATCH_COPY": "1"} if copied else {})
    with start(rankle, out, *QUICK, "--", *launch("reduce hold device", "sleep 60000"), env=environment) as watch:
        wait_until(lambda: (out / "result.json").exists() and "rank 1 has not" in rankle("report", out).stdout)
        os.killpg(watch.pid, signal.SIGKILL)
    (out / "result.json").unlink()
    outcome = rankle("report", out, "--check")
    assert outcome.status == 1
    assert "rank 1 has not issued" in outcome.stdout


def test_one_watch_for_each_rank_gives_one_report(rankle, launch, rank, tmp_path):
    each = (rankle.path, "watch", "--out", tmp_path / "out", *QUICK, "--end-on-stall", "--", rank)
    command = launch("reduce hold device", "reduce hold device", "sleep 1500", program=each)
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert "rank 2" in done.stderr
    assert json.loads((tmp_path / "out/result.json").read_text())["findings"][0]["kind"] == "sync-stall"


def test_mismatches_are_found_and_refused_calls_do_not_count(rankle, launch):
    assert rankle("watch", "--", *launch("refused reduce 2 send 8", "reduce 2 receive 8")).status == 0
    outcome = rankle("watch", "--", *launch("reduce 3 broadcast", "reduce 2 broadcast", "reduce 3 broadcast"))
    assert outcome.finding["summary"].startswith("rank 1 issued ncclBroadcast(1024 x float32, root 0) as operation 3")
    assert rankle("watch", "--", *launch("send 8", "receive 9")).finding["kind"] == "collective-mismatch"


def test_missing_and_cut_off_files_are_named_and_the_rest_is_used(rankle, launch):
    out = rankle("watch", "--", *launch("reduce", "reduce", "reduce", "reduce", "broadcast")).out
    (out / "result.json").unlink()
    by_rank = {int.from_bytes(path.read_bytes()[52:56], "little"): path for path in out.glob("*.ring")}
    start_of_ring = by_rank[1].read_bytes()[:5000]
    by_rank[0].unlink()
    by_rank[1].unlink()
    by_rank[1].write_bytes(start_of_ring)
    report = rankle("report", out).stdout
    for words in ("(rank 1) is cut off", "no usable file from ranks 0-1", "rank 4 issued ncclBroadcast"):
        assert words in report


def test_rings_of_an_earlier_job_are_left_out(rankle, launch, tmp_path):
    for job, steps, status in (("first", ("reduce", "broadcast"), 1), ("second", ("reduce", "reduce"), 0)):
        assert start(rankle, tmp_path / "out", "--", *launch(*steps), env=os.environ | {"JOB": job}).wait() == status
    assert rankle("report", tmp_path / "out", "--check").status == 0


@pytest.mark.parametrize("python", PYTHONS)
def test_python_stacks_of_the_waiting_rank_and_of_the_absent_one(rankle, launch, compiled, gpu, python):
    library = compiled("rank.cpp", gpu, "-shared", "-fPIC")
    command = launch("", "", program=(python, Path(__file__).with_name("train.py"), library))
    outcome = rankle("watch", "--stall-limit", "1s", "--end-on-stall", "--", *command)
    for words in ("precompile_config at", "train.py:12", "load_batch at", "time.sleep(60)", "tune at"):
        assert words in outcome.report


def test_a_disk_that_takes_nothing_does_not_harm_the_job(rankle, rank):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    outcome = rankle("watch", *QUICK, "--", rank, "reduce", "9", "sleep", "200", "time-reduce", preexec_fn=no_room)
    assert outcome.status == 3
    assert outcome.stdout != ""
    assert "Nothing was recorded" in outcome.report


def test_a_folder_that_vanishes_does_not_harm_the_job(rankle, launch, tmp_path):
    command = launch("reduce hold stream reduce 5000 time-reduce")
    with start(rankle, tmp_path / "out", "--", *command, stdout=subprocess.PIPE) as watch:
        wait_until((tmp_path / "hold0").exists)
        shutil.rmtree(tmp_path / "out")
        (tmp_path / "hold0").unlink()
        assert watch.stdout.read() != b""


def test_memory_does_not_grow_with_the_number_of_calls(rankle, rank):
    outcome = rankle("watch", "--", rank, "time-reduce", "10000", "time-reduce", "1000000")
    early, late = (int(line.split()[1]) for line in outcome.stdout.splitlines())
    assert 0 < early <= late < early + 512


def test_failures_and_wrong_usage(rankle, rank):
    assert rankle("watch", "--", rank, "exit", "7").finding["summary"] == "the job exited with status 7"
    assert "signal 9" in rankle("watch", "--", rank, "die").finding["summary"]
    for arguments in (["--", "/no/such/program"], ["--stall-limit", "soon", "--", rank], []):
        outcome = rankle("watch", *arguments)
        assert (outcome.status, len(outcome.stderr.splitlines())) == (2, 1)
