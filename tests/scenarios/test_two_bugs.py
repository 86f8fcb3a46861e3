"""Both bugs are found quickly, and both reference fixes pass and are proved."""

import json
import os
import subprocess
from pathlib import Path

import pytest

MISSING_LIBRARY = "jit_extension.so: cannot open shared object file"
STUCK = "--fault stuck-collective:nth=1"


@pytest.fixture
def scenario(build_folder):
    def find(name):
        path = build_folder / "scenarios" / name
        if name != "loader_threads" and not path.exists():
            pytest.skip("built without CUDA")
        return path

    return find


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("variant", ["racy", "upstream"])
def test_the_loader_race_is_found_within_100_schedules(rankle, scenario, variant, seed):
    outcome = rankle.run(scenario("loader_replicas"), variant, options=f"--gpus 3 --schedules 100 --seed {seed}")
    assert outcome.status == 1, str(outcome)
    assert outcome.finding["kind"] == "failure"
    assert MISSING_LIBRARY in outcome.report
    assert outcome.finding["preemptions"] <= {"racy": 1, "upstream": 2}[variant]


def test_the_stall_names_the_caller_the_call_and_the_collective(rankle, scenario):
    names = ["precompile_config", "cudaDeviceSynchronize", "all-to-all"]
    rankle.finds("sync-stall", scenario("autotuner_ranks"), "stalling", options=f"--gpus 2 {STUCK}", names=names)


def test_the_demo_shows_both_bugs_and_both_fixes_over_1000_schedules(build_folder, scenario, tmp_path):
    scenario("autotuner_ranks")
    demo = Path(__file__).parents[2] / "scenarios" / "demo"
    environment = {**os.environ, "RANKLE_BUILD": str(build_folder), "RANKLE_OUT": str(tmp_path)}
    done = subprocess.run([demo], env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
    for fixed in ("loader-fixed", "autotuner-fixed"):
        result = json.loads((tmp_path / fixed / "result.json").read_text())
        assert (result["verdict"], result["schedules"]) == ("pass", 1000)
        # No schedule ended early, in a wait for the stuck collective.
        assert result["behind_fault"] == 0


def test_the_loader_runs_on_8_gpus(rankle, scenario):
    rankle.passes(scenario("loader_replicas"), "fixed", 8, options="--gpus 8 --schedules 20")
    rankle.finds("failure", scenario("loader_replicas"), "racy", 8, options="--gpus 8", names=[MISSING_LIBRARY])


def test_the_autotuner_runs_as_8_processes(rankle, scenario):
    options = f"--gpus 8 --ranks 8 --schedules 2 {STUCK}"
    assert rankle.passes(scenario("autotuner_ranks"), "fixed", options=options).result["behind_fault"] == 0


@pytest.mark.slow
def test_the_stall_is_found_among_8_processes(rankle, scenario):
    options = f"--gpus 8 --ranks 8 {STUCK}"
    rankle.finds("sync-stall", scenario("autotuner_ranks"), "stalling", options=options, names=["precompile_config"])


def test_the_autotuner_compiles_on_its_pool(rankle, scenario):
    rankle.passes(scenario("autotuner_ranks"), "fixed", "--cold", options=f"--gpus 2 --schedules 4 {STUCK}")


def test_strict_rules_report_the_module_load(rankle, scenario):
    options = f"--gpus 2 --strict {STUCK}"
    rankle.finds("sync-stall", scenario("autotuner_ranks"), "fixed", options=options, names=["cuModuleLoadData"])


def test_lazy_loading_stalls_even_the_fixed_autotuner(rankle, scenario):
    lazy = {**os.environ, "CUDA_MODULE_LOADING": "LAZY"}
    options = f"--gpus 2 {STUCK}"
    rankle.finds(
        "sync-stall", scenario("autotuner_ranks"), "fixed", options=options, names=["cuModuleGetFunction"], env=lazy
    )


@pytest.mark.parametrize(
    ("program", "arguments", "options"),
    [
        ("loader_threads", ["fixed", 3], ""),
        ("loader_threads", ["fixed", 1], "--ranks 2"),
        pytest.param("loader_threads", ["fixed", 1], "--ranks 2 --fault kill:rank=0", marks=pytest.mark.slow),
        ("loader_replicas", ["fixed", 3], "--gpus 3"),
        ("autotuner_ranks", ["fixed", 2], f"--gpus 2 {STUCK} --kernel-jitter 0 --max-delay 0"),
    ],
)
def test_exhaustive_search_proves_the_reference(rankle, scenario, program, arguments, options):
    options += " --strategy exhaustive --schedules 1000000"
    assert rankle.passes(scenario(program), *arguments, options=options, timeout=1800).result["exhaustive"]


def test_exhaustive_search_refutes_upstream(rankle, scenario):
    options = "--strategy exhaustive --schedules 1000000"
    rankle.finds("failure", scenario("loader_threads"), "upstream", 2, options=options, names=[MISSING_LIBRARY])
