"""Two processes put one group of files into Triton's cache and Inductor's, and read it back."""

from pathlib import Path

from driver import in_processes
from torch._inductor.codecache import PyCodeCache
from triton.runtime.cache import get_cache_manager


def work(_: int) -> None:
    cache = get_cache_manager("0123abcd")
    if (group := cache.get_group("kernel.json")) is None:
        group = {name: cache.put(name, name) for name in ("kernel.ptx", "kernel.json")}
        cache.put_group("kernel.json", group)
    assert all(Path(path).read_text() == name for name, path in group.items())
    assert PyCodeCache.load("answer = 42").answer == 42


in_processes(work)
