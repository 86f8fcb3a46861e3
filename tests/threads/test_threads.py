import pytest


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("primitives.cpp")


BUGS = [
    ("lock_order", "deadlock", ["first_mutex", "second_mutex", "primitives.cpp"]),
    ("relock", "deadlock", ["first_mutex"]),
    ("try_lock", "failure", ["pthread_mutex_trylock"]),
    ("use_after_unlock", "failure", []),
    ("timed_lock", "failure", []),
    ("shared_lock", "failure", ["counter == 2"]),
    ("wrong_waiter", "deadlock", ["pthread_cond_wait"]),
    ("semaphore", "failure", ["counter == 3"]),
    ("spin_lock", "failure", []),
    ("barriers", "deadlock", ["pthread_barrier_wait"]),
    ("latch", "deadlock", ["futex"]),
    ("notify_before_store", "deadlock", ["futex"]),
    ("reader_behind_writer", "deadlock", ["futex"]),
    ("once_under_lock", "deadlock", ["pthread_once", "cycle"]),
    ("static_guard", "failure", []),
    ("c11", "failure", []),
    ("poll_with_sleep", "livelock", ["sleep"]),
    ("poll_with_yield", "livelock", ["sched_yield"]),
]


@pytest.mark.parametrize(("name", "kind", "names"), BUGS, ids=[bug[0] for bug in BUGS])
def test_bug_is_found_and_its_fix_passes(rankle, program, name, kind, names):
    rankle.finds(kind, program, name, "bad", names=names)
    rankle.passes(program, name)


@pytest.mark.parametrize("name", ["bounded_polls", "work_until_stopped"])
def test_loop_that_ends_is_no_livelock(rankle, program, name):
    rankle.passes(program, name, options="--schedules 5")


@pytest.mark.parametrize("name", ["own_thread_state", "fresh_memory"])
def test_state_does_not_leak(rankle, program, name):
    rankle.passes(program, name, options="--schedules 2000")


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("wait_without_loop", "--spurious-wakeups"),
        ("short_timeout", "--early-timeouts"),
        ("sleep_as_synchronisation", "--early-timeouts"),
    ],
)
def test_option_adds_behaviour(rankle, program, name, option):
    rankle.passes(program, name)
    rankle.finds("failure", program, name, options=option)


def test_addresses_ids_clocks_and_random_bytes_repeat(rankle, program):
    def printed(seed):
        return rankle.run(program, "prints_what_varies", options=f"--seed {seed}").finding["summary"]

    assert printed(1) == printed(1) != printed(2)


@pytest.mark.parametrize("name", ["wrong_waiter", "semaphore", "once_under_lock"])
def test_kernel_threads_give_the_same_trace(rankle, program, name):
    found = rankle.run(program, name, "bad")
    again = rankle("replay", "--kernel-threads", found.schedule)
    assert again.finding["trace_hash"] == found.finding["trace_hash"]


@pytest.mark.parametrize("arguments", [["once_under_lock", "bad"], ["wrong_waiter"]])
def test_result_does_not_depend_on_jobs(rankle, program, arguments):
    def digest(jobs):
        result = rankle.run(program, *arguments, options=f"--seed 3 --schedules 3000 --jobs {jobs}").result
        findings = [(finding["found_at"], finding["trace_hash"]) for finding in result["findings"]]
        return result["schedules"], result["steps"], findings

    assert digest(1) == digest(2) == digest(5)


def test_keep_going_groups_findings_by_cause(rankle, program):
    result = rankle.run(program, "two_bugs", options="--keep-going --schedules 300").result
    assert result["schedules"] == 300
    assert sorted(finding["kind"] for finding in result["findings"]) == ["deadlock", "failure"]
