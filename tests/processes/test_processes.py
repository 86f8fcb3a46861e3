import pytest


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("processes.cpp")


BUGS = [
    ("write_end_left_open", "", "deadlock", ["read", "pipe", "waitpid"]),
    ("full_pipe", "", "deadlock", ["write", "pipe"]),
    ("poll_timeout", "", "failure", []),
    ("fork_while_locked", "", "deadlock", ["pthread_mutex_lock"]),
    ("signal_before_pause", "", "deadlock", ["pause"]),
    ("shared_memory", "", "failure", ["count == 2"]),
    ("torchrun_variables", "--ranks 3", "failure", ["rank 2 exited with status 9"]),
]


@pytest.mark.parametrize(("name", "options", "kind", "names"), BUGS, ids=[bug[0] for bug in BUGS])
def test_bug_is_found_and_its_fix_passes(rankle, program, name, options, kind, names):
    rankle.finds(kind, program, name, "bad", options=options, names=names)
    rankle.passes(program, name, options=f"{options} --schedules 100")


def test_children_end_as_they_would_without_rankle(rankle, program):
    rankle.passes(program, "statuses", options="--schedules 30")


def test_a_failure_shows_where_each_rank_had_waited(rankle, program):
    names = ["rank 0 main: had waited here for 60s", "rank 1 main: had waited here for 30s", "await_store"]
    rankle.finds("failure", program, "ranks_time_out", options="--ranks 2", names=names)


def test_unmodelled_system_call_is_named(rankle, program):
    outcome = rankle.run(program, "unmodelled_call")
    assert outcome.status == 3
    assert "kcmp" in outcome.report
    assert "processes.cpp" in outcome.report


def script(folder, text):
    path = folder / "script"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_program_behind_a_launcher_is_searched(rankle, program, tmp_path):
    launcher = script(tmp_path, f'name=$(echo fork_while_locked | cat)\nexec "{program}" "$name" bad')
    rankle.finds("deadlock", launcher)


def test_script_that_does_the_work_itself_is_searched(rankle, tmp_path):
    racy = script(tmp_path, 'cd "$TMPDIR"\necho a > last &\necho b > last &\nwait\nread x < last\n[ "$x" = b ]')
    rankle.finds("failure", racy)
