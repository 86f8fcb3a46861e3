"""From each package, outside the checkout and not as root, rankle finds a bug and replays it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOBODY = 65534


def call(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=1500, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def shared():
    """A folder that another user can read, as pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="rankle-test-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def installed(shared, build_folder):
    call("cmake", "--install", build_folder, "--prefix", shared / "first-place")
    return (shared / "first-place").rename(shared / "moved")


def as_user(folder, *command):
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=240, **user)


@pytest.fixture
def finds_and_replays(shared, build_folder):
    def check(prefix, scenario="loader_threads", *options):
        folder = Path(tempfile.mkdtemp(dir=shared))
        folder.chmod(0o777)
        program = shutil.copy(build_folder / "scenarios" / scenario, folder)
        command = prefix / "bin" / "rankle"
        found = as_user(folder, command, "run", *options, "--", program, "upstream")
        assert found.returncode == 1, found.stdout + found.stderr
        finding = json.loads((folder / "rankle-out" / "result.json").read_text())["findings"][0]
        replayed = as_user(folder, command, "replay", f"rankle-out/{finding['schedule']}", "--out", "again")
        assert replayed.returncode == 1, replayed.stdout + replayed.stderr
        again = json.loads((folder / "again" / "result.json").read_text())["findings"][0]
        assert "cannot open shared object file" in found.stdout
        assert again["trace_hash"] == finding["trace_hash"]

    return check


def test_a_moved_install(installed, finds_and_replays):
    finds_and_replays(installed)


def test_the_installed_gpus(installed, finds_and_replays, build_folder):
    if not (build_folder / "scenarios" / "loader_replicas").exists():
        pytest.skip("built without CUDA")
    finds_and_replays(installed, "loader_replicas", "--gpus", "3")


def test_nothing_installed_looks_into_the_build(installed, build_folder):
    for path in [installed / "bin" / "rankle", *installed.glob("lib/rankle/**/*.so*")]:
        assert str(build_folder) not in call("readelf", "--dynamic", path)
    for path in installed.glob("lib/cmake/rankle/*"):
        assert str(ROOT) not in path.read_text()


def pack(generator, build_folder, folder):
    call("cpack", "-G", generator, "--config", build_folder / "CPackConfig.cmake", "-B", folder, cwd=folder)


def test_the_tarball(shared, build_folder, tmp_path, finds_and_replays):
    pack("TGZ", build_folder, tmp_path)
    (tarball,) = tmp_path.glob("*.tar.gz")
    call("tar", "-xf", tarball, "-C", shared)
    finds_and_replays(shared / tarball.name.removesuffix(".tar.gz"))


@pytest.mark.slow
def test_the_debian_package(shared, build_folder, tmp_path, finds_and_replays):
    pack("DEB", build_folder, tmp_path)
    (package,) = tmp_path.glob("*.deb")
    assert "libdw1" in call("dpkg-deb", "--field", package, "Depends")
    call("dpkg-deb", "--extract", package, shared / "deb")
    finds_and_replays(shared / "deb" / "usr")


def pip_install(environment, requirement):
    # pip and pytest come from the Python that runs this test.
    call(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", environment)
    call(environment / "bin" / "python", "-m", "pip", "install", "--no-index", "--no-deps", requirement)
    assert "rankle-0." in call(environment / "bin" / "python", "-m", "pytest", "-VV", cwd=environment)


def test_the_wheel(shared, build_folder, tmp_path, finds_and_replays):
    wheel = ["wheel", "--no-index", "--no-deps", "--no-build-isolation", f"--config-settings=build-dir={build_folder}"]
    call(sys.executable, "-m", "pip", *wheel, "--wheel-dir", tmp_path, ROOT)
    prefix = shared / "with a space"
    pip_install(prefix, *tmp_path.glob("*.whl"))
    finds_and_replays(prefix)
    from_the_system = re.findall(r"(lib\w+)\S* => /(?:usr|lib)", call("ldd", prefix / "bin/rankle"))
    assert set(from_the_system) <= {"libc", "libm"}
    assert (prefix / "share/rankle/pytorch/two_bugs.toml").exists() and (prefix / "bin/rankle-demo").exists()


@pytest.mark.slow
def test_pip_from_a_git_url(shared, finds_and_replays):
    prefix = shared / "venv-from-git"
    call(sys.executable, "-m", "venv", prefix)
    call(prefix / "bin/pip", "install", "--config-settings=cuda=pypi", f"git+{ROOT.as_uri()}")
    finds_and_replays(prefix, "loader_replicas", "--gpus", "3")


def build_and_test_consumer(folder, *settings):
    output = call("cmake", "-S", Path(__file__).parent / "consumer", "-B", folder, *settings)
    call("cmake", "--build", folder, "--parallel", len(os.sched_getaffinity(0)), "--target", "consumer_test")
    assert "0 tests failed out of 1" in call("ctest", "--test-dir", folder, "--output-on-failure")
    return output


def test_find_package(installed, tmp_path):
    build_and_test_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={installed}")


@pytest.mark.slow
def test_fetch_content_without_cuda(tmp_path):
    output = build_and_test_consumer(tmp_path, f"-DRANKLE_SOURCE={ROOT}", "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON")
    assert "Left out" in output


def test_the_man_page_has_the_options(installed):
    page = call("man", "--warnings", "--local-file", installed / "share/man/man1/rankle.1", env={"PATH": os.defpath})
    assert all(option in page for option in ("--schedules", "--gdb", "--shard", "--format", "--stall-limit"))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("re", "replay report"),
        ("run --sched", "--schedules"),
        ("run --strategy ex", "exhaustive"),
        ("run -- x --s", ""),
    ],
)
def test_completion(installed, words, expected):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _rankle; echo "${COMPREPLY[@]}"'
    completion = installed / "share/bash-completion/completions/rankle"
    assert call("bash", "-c", script, completion, installed / "bin/rankle", *words.split()).strip() == expected
