import os
import select
import socket
import subprocess

import pytest

AS_THE_KERNEL_DOES = [
    "echo_between_processes",
    "names_and_options",
    "first_write_to_a_closed_peer_succeeds",
    "large_transfer",
    "receive_timeout",
    "datagrams",
    "abstract_names",
    "looks_up_localhost",
    "edge_and_level",
    "poll_and_select_time_out",
    "ppoll_unblocks_a_signal",
    "timers",
    "both_wait_to_receive",
]


@pytest.fixture(scope="module")
def sockets(compiled):
    return compiled("sockets.cpp")


@pytest.mark.parametrize("behaviour", AS_THE_KERNEL_DOES)
def test_holds_with_and_without_rankle(rankle, sockets, behaviour):
    subprocess.run([sockets, behaviour], check=True, timeout=60)
    rankle.passes(sockets, behaviour, options="--schedules 40 --jobs 2")


def test_parallel_schedules_share_a_fixed_port(rankle, sockets):
    rankle.passes(sockets, "connects_before_listen", options="--schedules 200 --jobs 4")


def test_finds_a_connect_before_the_listen(rankle, sockets):
    rankle.finds("failure", sockets, "connects_before_listen", "bad", names=["127.0.0.1:29400"])


def test_finds_two_ends_that_both_receive(rankle, sockets):
    rankle.finds("deadlock", sockets, "both_wait_to_receive", "bad", names=["sockets.cpp"])


def test_servers_outside_the_program_are_not_reached(rankle, sockets, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(tmp_path / "s"))
        unix.listen()
        outside = {"OUTSIDE_PORT": str(tcp.getsockname()[1]), "OUTSIDE_PATH": str(tmp_path / "s")}
        outcome = rankle.passes(sockets, "reaches_nothing_outside", options="--schedules 2", env=os.environ | outside)
        assert select.select([tcp, unix], [], [], 0)[0] == []
    assert f"tried to reach {tmp_path}/s" in outcome.report
