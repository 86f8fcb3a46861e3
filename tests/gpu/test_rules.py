"""Each rule of docs/gpu-rules.md, on a program of a few lines."""

import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PROGRAMS = {
    name: source.name
    for source in [*HERE.glob("*.cpp"), *HERE.glob("*.cu")]
    for name in re.findall(r"^BEHAVIOUR\((\w+)\)", source.read_text(), re.M)
}
OPTIONS = "--gpus 4 --jobs 1 --schedules"

# Behaviours that check their own results.
PASS = [
    "abort_during_init",
    "block_on_the_host",
    "blocking_launches",
    "capture_errors",
    "capture_records_work",
    "collective_results",
    "destroy_with_work_queued",
    "eager_loading",
    "finalize",
    "fork_after_initialisation",
    "graph_leaves_its_memory",
    "handles_that_are_refused",
    "host_clock_follows",
    "host_functions",
    "implicit_launch_order",
    "independent_streams",
    "kernel_errors_stick",
    "kernel_results",
    "last_error",
    "memcpy_waits",
    "memory_costs_only_where_written",
    "memset_waits",
    "one_communicator_on_two_streams",
    "pageable_async_copies",
    "pitched_copies",
    "queries",
    "runtime_versions",
    "shrink",
    "slow_work_before_a_collective_is_no_stall",
    "two_ranks_on_one_device",
    "types_and_reductions",
    "visible_devices",
    "streams_take_no_signals",
    "without_runtime_connect",
]

# Behaviours that pass, and whose `bad` form gives this finding, with these words in its summary.
FIND = {
    "stream_order": ("stream-race", "4 bytes at offset 1020"),
    "finishing_first_orders_nothing": ("stream-race", "cudaMemcpyAsync"),
    "order_passes_between_threads": ("stream-race", "cudaMemsetAsync"),
    "legacy_stream": ("stream-race", "the legacy stream"),
    "legacy_stream_behind_a_collective": ("sync-stall", "cudaMemcpyAsync"),
    "per_thread_streams": ("stream-race", "per-thread stream"),
    "pageable_memcpy_lands_late": ("stream-race", "cudaMemcpy on the legacy stream"),
    "pinned_copy_reads_late": ("stream-race", "the host writes"),
    "peer_copy": ("stream-race", "cudaMemcpyPeerAsync"),
    "device_synchronize": ("sync-stall", "cudaDeviceSynchronize"),
    "waiting_by_name_is_no_stall": ("sync-stall", "ncclAllReduce"),
    "free_drains": ("sync-stall", "cudaFree"),
    "free_host_drains": ("sync-stall", "cudaFreeHost"),
    "use_after_free": ("failure", "freed memory"),
    "out_of_bounds": ("failure", "out of bounds"),
    "use_before_malloc_async": ("failure", "after the cudaMallocAsync"),
    "use_after_free_async": ("failure", "freed memory"),
    "event_snapshots": ("stream-race", "GPU 1"),
    "polling_for_ever": ("livelock", ""),
    "host_function_needs_a_lock": ("deadlock", "pthread_mutex_lock"),
    "back_pressure": ("deadlock", "cudaMemsetAsync"),
    "graph_branches": ("stream-race", "graph branch"),
    "graph_from_nodes": ("stream-race", "cudaGraphAddMemsetNode"),
    "captured_collective": ("deadlock", "graphs that captured"),
    "kernel_races_with_a_collective": ("stream-race", "kernel add(float*, float)"),
    "kernel_polls_a_flag": ("livelock", ""),
    "kernel_uses_freed_memory": ("failure", "freed memory"),
    "kernel_needs_peer_access": ("failure", "peer access"),
    "lazy_loading": ("sync-stall", "cudaLaunchKernel"),
    "module_load_behind_a_collective": ("sync-stall", "cuModuleGetFunction"),
    "driver_api": ("stream-race", "cuMemcpyDtoH"),
    "mapped_memory": ("failure", "cuMemSetAccess"),
    "unmap_does_not_wait": ("failure", "cudaMemsetAsync"),
    "host_reads_before_a_copy": ("stream-race", "the host reads 1 bytes at offset 6"),
    "host_writes_after_a_copy": ("stream-race", "4 bytes at offset 1020"),
    "host_fills_the_other_half": ("stream-race", "the host writes 1 bytes"),
    "host_overruns_its_half": ("stream-race", "4 bytes at offset 2048"),
    "host_uses_managed_memory": ("stream-race", "kernel count_first()"),
    "host_uses_registered_memory": ("stream-race", "registered memory"),
    "system_calls_use_pinned_memory": ("stream-race", "1 bytes at offset 4"),
    "host_and_kernel_use_flags": ("stream-race", "kernel publish"),
    "host_functions_pass_order": ("stream-race", "a host function"),
    "host_uses_freed_memory": ("failure", "cudaFreeHost has freed"),
    "kernel_times_vary": ("failure", ""),
    "lazy_loading_orders_nothing": ("stream-race", "kernel store"),
    "lazy_loading_behind_its_collective": ("sync-stall", "cudaLaunchKernel"),
    "query_during_a_capture": ("failure", ""),
    "nodes_of_any_type": ("stream-race", "cudaGraphAddNode"),
    "graph_frees_its_memory": ("failure", "freed memory"),
    "memory_between_processes": ("stream-race", "in process"),
    "owner_frees_shared_memory": ("failure", "cudaFree in process 0 has freed"),
    "events_between_processes": ("stream-race", "cudaMemsetAsync"),
    "block_mapped_twice": ("stream-race", "cudaMemsetAsync"),
    "block_between_processes": ("stream-race", "cudaMemset"),
    "read_only_mapping": ("failure", "read-only"),
    "gather_connects_as_sends_do": ("deadlock", "to connect for ncclGather"),
    "windows": ("deadlock", "register a window"),
    "use_after_destroy": ("failure", "ncclCommCount uses a communicator that ncclCommDestroy has freed"),
    "poll_during_an_abort": ("failure", "ncclCommAbort has freed"),
    "init_blocks": ("deadlock", "ncclCommInitRank"),
    "split": ("deadlock", "ncclCommSplit"),
    "groups": ("deadlock", "ncclSend"),
    "first_collective_blocks": ("deadlock", "to connect"),
    "first_send_blocks": ("deadlock", "to connect"),
    "collectives_match_by_order": ("collective-mismatch", "the count"),
    "type_mismatch": ("collective-mismatch", "the type"),
    "reduction_mismatch": ("collective-mismatch", "the reduction"),
    "root_mismatch": ("collective-mismatch", "the root"),
    "missing_call": ("deadlock", "ncclAllReduce"),
    "sends_match_by_order": ("collective-mismatch", "send 2"),
    "broadcast_is_no_barrier": ("stream-race", "pinned"),
    "small_sends_are_buffered": ("deadlock", "ncclSend"),
    "eight_sends_are_buffered": ("deadlock", "ncclSend"),
    "two_communicators": ("deadlock", "ncclAllReduce"),
    "last_destroy_drains": ("sync-stall", "ncclCommDestroy"),
    "abort_ends_operations": ("deadlock", "ncclAllReduce"),
    "abort_behind_another_communicator": ("sync-stall", "ncclCommAbort"),
    "non_blocking": ("failure", ""),
}

# Behaviours that pass, but give this finding with --strict.
STRICT = {
    "free_with_peers": "sync-stall",
    "allocation_behind_a_collective": "sync-stall",
    "reconfiguration_behind_a_collective": "sync-stall",
    "module_load_behind_a_collective": "sync-stall",
    "loading_holds_other_threads": "failure",
    "launch_beside_a_host_function": "failure",
    "owner_frees_shared_memory": "failure",
    "first_collective_blocks": "deadlock",
    "small_sends_are_buffered": "deadlock",
    "two_communicators": "deadlock",
    "finalize": "deadlock",
}


@pytest.fixture
def program(gpu_program):
    return lambda behaviour, *words: [gpu_program(PROGRAMS[behaviour]), behaviour, *words]


@pytest.mark.parametrize("behaviour", sorted({*PASS, *FIND, *STRICT}))
def test_the_right_form_passes(rankle, program, behaviour):
    rankle.passes(*program(behaviour), options=f"{OPTIONS} 20")


@pytest.mark.parametrize("behaviour", FIND)
def test_the_wrong_form_is_found(rankle, program, behaviour):
    kind, words = FIND[behaviour]
    assert words in rankle.finds(kind, *program(behaviour, "bad"), options=f"{OPTIONS} 200").finding["summary"]


@pytest.mark.parametrize("behaviour", STRICT)
def test_strict_adds_a_wait(rankle, program, behaviour):
    rankle.finds(STRICT[behaviour], *program(behaviour), options=f"--strict {OPTIONS} 200")


@pytest.mark.parametrize("behaviour", ["collective_results", "captured_collective", "implicit_launch_order"])
def test_strict_leaves_sound_programs_alone(rankle, program, behaviour):
    rankle.passes(*program(behaviour), options=f"--strict {OPTIONS} 20")


def test_a_wait_that_only_strict_makes_is_remarked_on(rankle, program):
    report = rankle.passes(*program("allocation_behind_a_collective"), options=f"{OPTIONS} 2").report
    assert "cudaMallocHost was called behind an unfinished collective" in report


def test_a_stall_under_the_limit_is_ranked_but_passes(rankle, program):
    outcome = rankle.passes(*program("waiting_by_name_is_no_stall", "bad"), options=f"--stall-limit 2m {OPTIONS} 2")
    assert "cudaDeviceSynchronize" in outcome.report


def test_kernel_times_are_steady_without_jitter(rankle, program):
    rankle.passes(*program("kernel_times_vary", "bad"), options=f"--kernel-jitter 0 {OPTIONS} 40")


def test_a_pass_says_which_of_the_hosts_accesses_it_left_out(rankle, program):
    assert (
        "only the first on each page"
        in rankle.passes(*program("host_works_beside_a_kernel"), options=f"{OPTIONS} 2").report
    )
    rankle.finds("stream-race", *program("host_works_beside_a_kernel", "bad"), options=f"--no-shrink {OPTIONS} 2")
    assert "through a flag" in rankle.passes(*program("host_spins_on_a_flag"), options=f"{OPTIONS} 1").report


def test_a_second_algorithm_may_connect(rankle, program):
    rankle.passes(*program("later_algorithms_connect"), options=f"--ranks 2 {OPTIONS} 10")
    outcome = rankle.run(*program("later_algorithms_connect", "bad"), options=f"--ranks 2 --no-shrink {OPTIONS} 20")
    assert "to connect for ncclBroadcast" in outcome.report


def test_destroy_waits_for_other_processes(rankle, program):
    options = f"--ranks 2 {OPTIONS} 20"
    rankle.passes(*program("destroy_after_a_peer_has_gone"), options=options)
    rankle.passes(*program("destroy_waits_for_processes"), options=options)
    rankle.finds("deadlock", *program("destroy_waits_for_processes", "bad"), options=options, names=["ncclCommDestroy"])


@pytest.mark.parametrize(
    ("fault", "fails_at"),
    [
        ("stuck-collective:nth=2", 2),
        ("stuck-collective:kind=allreduce,nth=2", 3),
        ("stuck-collective:rank=1,nth=3", 3),
        ("nccl-error:nth=2", 2),
        ("slow-rank:rank=1,nth=3,delay=2m", 3),
    ],
)
def test_a_fault_strikes_where_it_is_told(rankle, program, monkeypatch, fault, fails_at):
    monkeypatch.setenv("FAILS_AT", str(fails_at))
    rankle.passes(*program("train_on_threads"), options=f"--fault {fault} {OPTIONS} 10")


@pytest.mark.parametrize(("behaviour", "ranks"), [("train_on_threads", 1), ("train_on_processes", 2)])
def test_waiting_by_name_for_a_stuck_collective_is_no_finding(rankle, program, behaviour, ranks):
    options = f"--ranks {ranks} --fault stuck-collective:nth=3 {OPTIONS} 10"
    assert rankle.passes(*program(behaviour, "bad"), options=options).result["behind_fault"] == 10


def test_polling_a_stuck_collective_is_no_finding(rankle, program):
    options = f"--fault stuck-collective:nth=2 {OPTIONS} 3"
    assert rankle.passes(*program("polling_for_ever", "bad"), options=options).result["behind_fault"] == 3


@pytest.mark.parametrize("fault", ["stuck-collective", "slow-rank:rank=1"])
def test_a_fault_turns_a_device_synchronize_into_a_stall(rankle, program, fault):
    options = f"--fault {fault} {OPTIONS}"
    rankle.passes(*program("synchronize_after_each_step"), options=f"{options} 20")
    rankle.finds("sync-stall", *program("synchronize_after_each_step", "bad"), options=f"{options} 200")


@pytest.mark.parametrize("fault", ["kill:rank=1,in=collective", "nccl-error:rank=1"])
def test_only_a_careful_program_survives_a_lost_peer(rankle, program, fault):
    options = f"--ranks 2 --fault {fault} {OPTIONS}"
    rankle.passes(*program("train_on_processes"), options=f"{options} 20")
    rankle.finds("deadlock", *program("train_on_processes", "bad"), options=f"{options} 200")


def test_a_killed_peer_may_or_may_not_raise_an_error(rankle, program):
    options = f"--ranks 2 --fault kill:rank=1,nth=1 --keep-going {OPTIONS} 12"
    outcome = rankle.run(*program("relies_on_an_error_from_a_dead_peer", "bad"), options=options)
    assert {finding["kind"] for finding in outcome.result["findings"]} == {"failure", "livelock"}


def test_a_failed_allocation(rankle, program):
    options = f"--fault failed-allocation:nth=2 {OPTIONS} 2"
    rankle.passes(*program("failed_allocation"), options=options)
    rankle.finds("failure", *program("failed_allocation", "bad"), options=options)
    rankle.finds("failure", *program("failed_allocation"), options=f"--fault failed-allocation {OPTIONS} 200")


def test_a_pass_names_a_fault_that_never_struck(rankle, program):
    options = f"--fault failed-allocation:nth=2 --fault stuck-collective:nth=9 {OPTIONS} 2"
    notes = rankle.passes(*program("failed_allocation"), options=options).result["notes"]
    assert [note.split()[2] for note in notes if "never struck" in note] == ["stuck-collective:nth=9"]


def test_a_kernel_that_cannot_run_is_named_and_may_be_opaque(rankle, program, gpu_program):
    without_ptx = [gpu_program("without_ptx.cu", "-gencode=arch=compute_80,code=sm_80")]
    for command, kernel in [(without_ptx, "store(int*)"), (program("kernel_that_cannot_run"), "half_known")]:
        outcome = rankle.run(*command, options=f"{OPTIONS} 2")
        assert outcome.status == 3
        assert "--opaque-kernels" in outcome.report
        outcome = rankle.passes(*command, options=f"--opaque-kernels --strategy exhaustive {OPTIONS} 50")
        assert f"kernel {kernel} was opaque" in outcome.report
        assert not outcome.result["exhaustive"]


def test_a_call_that_is_not_modelled_is_named(rankle, program):
    outcome = rankle.run(*program("not_modelled"), options=f"{OPTIONS} 2")
    assert outcome.status == 3
    assert "cudaImportExternalMemory is not modelled" in outcome.report


def test_thread_sanitizer_sees_nothing_of_the_libraries(rankle, gpu_program):
    sanitized = gpu_program("graphs.cpp", "-lcudart", "-fsanitize=thread")
    for behaviour in ["capture_records_work", "captured_collective"]:
        rankle.passes(sanitized, behaviour, options=f"{OPTIONS} 5")


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["thread", "address"])
def test_the_hosts_accesses_are_checked_under_a_sanitizer(rankle, gpu_program, sanitizer):
    sanitized = gpu_program("host_memory.cu", "-Xcompiler", f"-fsanitize={sanitizer}")
    for behaviour in ["host_fills_the_other_half", "host_uses_managed_memory", "system_calls_use_pinned_memory"]:
        rankle.passes(sanitized, behaviour, options=f"{OPTIONS} 5")
        rankle.finds("stream-race", sanitized, behaviour, "bad", options=f"{OPTIONS} 20")


def test_each_rule_names_a_source_and_behaviours_that_are_run():
    rules = (HERE.parent.parent / "docs/gpu-rules.md").read_text()
    rows = [line.split("|") for line in rules.splitlines() if re.match(r"\| (?!Topic|-)", line)]
    assert len(rows) > 30
    for _, topic, _, source, tests, _ in rows:
        assert re.search(r"\b[DSR] ", source), topic
        assert set(PROGRAMS) >= set(re.findall(r"`(\w+)`", tests)) > set(), topic
    assert [name for name in PROGRAMS if name not in Path(__file__).read_text()] == []
