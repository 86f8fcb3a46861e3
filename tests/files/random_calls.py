"""random_calls.py SEED CALLS: makes seeded calls on the files of the working folder, and prints what each gives."""

import errno
import fcntl
import os
import random
import stat
import sys

rng = random.Random(int(sys.argv[1]))
ROOT = os.getcwd()
descriptors = []


def path():
    parts = rng.choices(["a", "b", "c", "d", "link", "twin", "."], [5, 5, 5, 5, 2, 2, 1], k=rng.choice([1, 1, 2, 2, 3]))
    return rng.choice(["", "", ROOT + "/"]) + "/".join(parts) + rng.choice([""] * 12 + ["/"])


def described(info):
    is_folder = stat.S_ISDIR(info.st_mode)
    return oct(info.st_mode), None if is_folder else info.st_size, None if is_folder else info.st_nlink


def open_one():
    flags = rng.choice([os.O_RDONLY, os.O_RDONLY, os.O_WRONLY, os.O_RDWR])
    for flag, share in ((os.O_CREAT, 0.4), (os.O_EXCL, 0.1), (os.O_APPEND, 0.2), (os.O_NOFOLLOW, 0.1)):
        flags |= flag * (rng.random() < share)
    flags |= os.O_TRUNC * (flags & 3 != os.O_RDONLY and rng.random() < 0.3)
    descriptors.append(os.open(path(), flags, 0o644))
    if len(descriptors) > 6:
        os.close(descriptors.pop(rng.randrange(6)))


def on_descriptor(call):
    return lambda: call(rng.choice(descriptors)) if descriptors else None


def seek(fd):
    return stat.S_ISDIR(os.fstat(fd).st_mode) or os.lseek(fd, rng.randrange(4), rng.choice([os.SEEK_SET, os.SEEK_END]))


CALLS = {
    "open": open_one,
    "open again": open_one,
    "read": on_descriptor(lambda fd: os.read(fd, 8)),
    "write": on_descriptor(lambda fd: os.write(fd, rng.randbytes(3))),
    "seek": on_descriptor(seek),
    "ftruncate": on_descriptor(lambda fd: os.ftruncate(fd, rng.randrange(9))),
    "fstat": on_descriptor(lambda fd: described(os.fstat(fd))),
    "fchmod": on_descriptor(lambda fd: os.fchmod(fd, rng.choice([0o700, 0o755]))),
    "flock": on_descriptor(lambda fd: fcntl.flock(fd, fcntl.LOCK_NB | rng.choice([fcntl.LOCK_SH, fcntl.LOCK_EX]))),
    "stat at": on_descriptor(lambda fd: described(os.lstat(rng.choice("abcd"), dir_fd=fd))),
    "mkdir at": on_descriptor(lambda fd: os.mkdir(rng.choice("abcd"), dir_fd=fd)),
    "stat": lambda: described(os.stat(path())),
    "lstat": lambda: described(os.lstat(path())),
    "samefile": lambda: os.path.samefile(path(), path()),
    "listdir": lambda: sorted(os.listdir(path())),
    "readlink": lambda: os.readlink(path()).replace(ROOT, ""),
    "mkdir": lambda: os.mkdir(path()),
    "rmdir": lambda: os.rmdir(path()),
    "unlink": lambda: os.unlink(path()),
    "rename": lambda: os.rename(path().rstrip("/"), path().rstrip("/")),  # Kernels rank a slash's errors differently.
    "link": lambda: os.link(path(), path(), follow_symlinks=False),
    "symlink": lambda: os.symlink(path(), path()),
    "truncate": lambda: os.truncate(path(), rng.randrange(9)),
    "chmod": lambda: os.chmod(path(), rng.choice([0o700, 0o755])),
}

os.umask(0o022)
for number in range(int(sys.argv[2])):
    name = rng.choice(list(CALLS))
    try:
        result = CALLS[name]()
    except OSError as error:
        result = errno.errorcode[error.errno]
    print(number, name, result)
