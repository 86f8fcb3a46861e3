"""Small Python programs: `behaviours.py NAME [bad]` runs one. `bad` selects the form with the bug."""

import importlib
import os
import sys
import threading
import time


def together(*functions):
    threads = [threading.Thread(target=function, name=f"worker-{n}") for n, function in enumerate(functions)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def lost_update(bad):
    total = 0
    lock = threading.Lock()

    def plus_one(value):
        return value + 1

    def add():
        nonlocal total
        with threading.Lock() if bad else lock:
            total = plus_one(total)

    together(add, add)
    assert total == 2


def traced_lost_update(bad):
    threading.settrace(lambda *_: None)
    sys.setprofile(lambda *_: None)
    lost_update(bad)


def no_switch_without_a_call(bad):
    """CPython does not look at the eval breaker between the load and the store."""
    total = 0

    def add():
        nonlocal total
        for _ in range(3):
            total += 1

    together(add, add)
    assert total == 6


def many_wait_for_the_gil(bad):
    """_thread does not wait for a new thread, so they pile up while their creator holds the GIL."""
    import _thread

    done = []
    for _ in range(20):
        _thread.start_new_thread(done.append, (1,))
    while len(done) < 20:
        time.sleep(0.01)


def switch_at_a_back_edge(bad):
    order = []

    def extend(letter):
        nonlocal order
        for _ in (1, 2):
            order += [letter]

    together(lambda: extend("a"), lambda: extend("b"))
    assert not bad or order[0] == order[1]


def lock_order(bad):
    a, b = threading.Lock(), threading.Lock()

    def transfer(first, second):
        with first:
            time.monotonic()
            with second:
                pass

    together(lambda: transfer(a, b), lambda: transfer(*((b, a) if bad else (a, b))))


def queue_checked_then_read(bad):
    import queue

    jobs = queue.Queue()
    jobs.put(1)

    def take():
        if bad and not jobs.empty():
            jobs.get()

    together(take, take)


def spins_on_a_flag(bad):
    done = False

    def spin():
        while not done:
            pass

    def finish():
        nonlocal done
        time.sleep(0.001)
        done = not bad

    together(spin, finish)


def tasks_wait_for_each_other(bad):
    import asyncio

    async def transfer(first, second):
        async with first:
            await asyncio.sleep(0)
            async with second:  # the second lock
                pass

    async def main():
        a, b = asyncio.Lock(), asyncio.Lock()
        await asyncio.gather(
            asyncio.create_task(transfer(a, b), name="forth"),
            asyncio.create_task(transfer(*((b, a) if bad else (a, b))), name="back"),
        )

    asyncio.run(main())


def race_in_a_package(bad):
    import installed

    together(installed.count, installed.count)
    assert installed.total == 2


def native_callback(bad):
    """The stack of the stuck thread goes from Python through qsort() and back."""
    import ctypes

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(_a, _b):
        threading.Event().wait()

    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def daemon_outlives_the_interpreter(bad):
    def tick():
        while True:
            time.sleep(0)

    threading.Thread(target=tick, daemon=True).start()


def signals(bad):
    import signal

    seen = []
    signal.signal(signal.SIGALRM, lambda *_: seen.append("alarm"))
    signal.signal(signal.SIGUSR1, lambda *_: seen.append("user"))
    signal.alarm(60)
    together(lambda: os.kill(os.getpid(), signal.SIGUSR1))
    time.sleep(61)
    assert seen == ["user", "alarm"]


def subprocesses(bad):
    import subprocess

    outputs = []
    together(*[lambda: outputs.append(subprocess.run(["cat"], input=b"x", capture_output=True).stdout)] * 2)
    assert outputs == [b"x", b"x"]


def asyncio_streams(bad):
    import asyncio

    async def shout(reader, writer):
        writer.write((await reader.readline()).upper())
        writer.close()

    async def main():
        async with await asyncio.start_server(shout, "localhost", 8000):
            reader, writer = await asyncio.open_connection("localhost", 8000)
            writer.write(await asyncio.to_thread(lambda: b"a\n"))
            await asyncio.sleep(3600)
            assert await reader.read() == b"A\n"
            writer.close()
        child = await asyncio.create_subprocess_exec("true")
        assert await child.wait() == 0

    asyncio.run(main())


def add_to(counter, lock):
    with lock:
        counter.value = int(counter.value) + abs(1)


def shared_counter(bad, method="fork"):
    context = importlib.import_module("multiprocessing").get_context(method)
    counter = context.RawValue("i")
    locks = [context.Lock(), context.Lock()]
    workers = [context.Process(target=add_to, args=(counter, locks[n * bad])) for n in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert counter.value == 2


def spawned_counter(bad):
    shared_counter(bad, "spawn")


def process_pools(bad):
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("fork")
    with context.Pool(2) as pool:
        assert pool.map(abs, [-1, -2, -3]) == [1, 2, 3]
    with ProcessPoolExecutor(2, context) as executor:
        assert list(executor.map(abs, [-1, -2])) == [1, 2]


def file_lock(bad):
    import pathlib
    import tempfile

    import filelock

    count = pathlib.Path(tempfile.mkdtemp(), "count")
    count.write_text("")

    def add():
        with filelock.FileLock(f"{count}.{threading.get_ident() if bad else 'lock'}"):
            count.write_text(count.read_text() + "x")

    together(add, add)
    assert count.read_text() == "xx"


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2:] == ["bad"])
