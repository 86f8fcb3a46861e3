import subprocess

import pytest

EXHAUSTIVE = "--strategy exhaustive --schedules 100000"


@pytest.mark.parametrize(
    ("source", "name", "kind"),
    [
        ("sharing.cpp", "signal_wakes_one", "deadlock"),
        ("sharing.cpp", "futex_wakes_one", "deadlock"),
        ("sharing.cpp", "requeue_moves_waiters", "deadlock"),
        ("sharing.cpp", "fork_inside_static", "deadlock"),
        ("sharing.cpp", "holder_is_killed", "deadlock"),
        ("signals.cpp", "any_worker_takes_it", "failure"),
        ("signals.cpp", "ready_before_its_handler", "failure"),
    ],
)
def test_both_searches_find_the_bug_and_its_fix_passes(rankle, compiled, source, name, kind):
    rankle.finds(kind, compiled(source), name, "bad")
    rankle.finds(kind, compiled(source), name, "bad", options=f"{EXHAUSTIVE} --no-shrink")
    rankle.passes(compiled(source), name, options="--schedules 100")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("sharing.cpp", "signal_finds_its_own_waiter"),
        ("sharing.cpp", "robust_mutex_rules"),
        ("signals.cpp", "sleeping_main_thread_takes_it"),
        ("signals.cpp", "waiting_main_thread_takes_it"),
        ("signals.cpp", "information"),
        ("signals.cpp", "alarm_spares_a_short_computation"),
    ],
)
def test_passes_as_on_linux(rankle, compiled, source, name):
    subprocess.run([compiled(source), name], check=True, timeout=60)
    rankle.passes(compiled(source), name, options="--schedules 20")


def test_an_alarm_ends_a_computation(rankle, compiled):
    outcome = rankle.passes(compiled("signals.cpp"), "alarm_ends_a_computation", options="--schedules 10 --jobs 1")
    assert "An alarm interrupted a long computation" in outcome.report
