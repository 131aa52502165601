"""Runs Keras's own tests on the Surefit backend, and compares with the list of known failures.

`make test-keras` installs what this needs and calls it. The cases that fail or are skipped on
Surefit are run again on JAX: one that does not pass there either says nothing about a backend, and
leaves the counts. The exit status is 1 if the list lacks a failure, or is wrong about JAX.
"""

import argparse
import importlib.util
import multiprocessing
import os
import re
import sys
import tempfile
import types
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, NamedTuple

import pytest

KNOWN_FAILURES = Path(__file__).resolve().parent.parent / "tests/python/keras_known_failures.txt"
FOLDERS = ["layers", "losses", "metrics", "optimizers", "callbacks", "ops"]
COLUMNS = ["passed", "failed", "skipped", "not on JAX"]
SECONDS_FOR_A_CASE = 600


class Outcome(NamedTuple):
    status: str  # "passed", "failed" or "skipped".
    reason: str = ""


class Known(NamedTuple):
    pattern: re.Pattern[str]
    fails_on_jax: bool


Outcomes = dict[str, Outcome]  # By the case's pytest id.


class Recorder:
    """A pytest plug-in that also stands in for the conftest.py which Keras's package lacks."""

    def __init__(self, only: set[str] | None) -> None:
        self.only = only
        self.outcomes: Outcomes = {}

    def pytest_configure(self, config: Any) -> None:
        for marker in ("requires_trainable_backend", "multi_device"):
            config.addinivalue_line("markers", marker)
        conftest: Any = types.ModuleType("conftest")
        conftest.skip_if_backend = lambda name, reason: pytest.mark.skipif(
            name == os.environ["KERAS_BACKEND"], reason=reason
        )
        sys.modules["conftest"] = conftest

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.only is not None:
            items[:] = [item for item in items if item.nodeid in self.only]
        for item in items:
            if "multi_device" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="needs several devices"))

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.record(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if not report.passed or report.when == "call":
            self.record(report)

    def record(self, report: Any) -> None:
        if report.failed or report.nodeid not in self.outcomes:
            crash = getattr(report.longrepr, "reprcrash", None)
            reason = crash.message if crash else report.longreprtext[-300:]
            self.outcomes[report.nodeid] = Outcome(report.outcome, " ".join(reason.split())[:300])


def keras_source() -> Path:
    spec = importlib.util.find_spec("keras")
    source = Path(spec.origin).resolve().parent / "src" if spec and spec.origin else None
    if source is None or not (source / "losses" / "losses_test.py").exists():
        sys.exit("This Keras lacks its tests. `make test-keras` installs conda-forge's package")
    return source


def run_here(backend: str, paths: list[str], names: str, only: set[str] | None) -> Outcomes:
    source, recorder = keras_source(), Recorder(only)
    options = ["-c", os.devnull, f"--rootdir={source}", "-p", "no:cacheprovider", "-k", names]
    # pytest's own tracebacks parse the test's file anew for each failure, and some files are huge.
    options += ["--tb=native", "--assert=plain", "-q", "--no-summary"]
    options += ["--continue-on-collection-errors", "--import-mode=importlib"]
    options += ["-o", f"faulthandler_timeout={SECONDS_FOR_A_CASE}"]
    options += ["-o", "faulthandler_exit_on_timeout=true"]
    with tempfile.TemporaryDirectory() as scratch:  # Some tests write files where they run.
        os.chdir(scratch)
        os.environ.update(KERAS_BACKEND=backend, KERAS_HOME=scratch)
        if backend == "surefit":
            importlib.import_module("keras_surefit")
        importlib.import_module("keras")
        status = pytest.main([*options, *(str(source / path) for path in paths)], [recorder])
    if status in (
        pytest.ExitCode.INTERRUPTED,
        pytest.ExitCode.INTERNAL_ERROR,
        pytest.ExitCode.USAGE_ERROR,
    ):
        raise RuntimeError(f"pytest could not run {' '.join(paths)} on {backend}: {status!r}")
    return recorder.outcomes


def run(backend: str, paths: list[str], names: str = "", only: set[str] | None = None) -> Outcomes:
    """In a process of its own, since Keras chooses its backend once."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(run_here, backend, paths, names, only).result()
        except BrokenProcessPool:
            sys.exit(f"A case crashed on {backend}, or took over {SECONDS_FOR_A_CASE} s; see above")


def read_known() -> list[Known]:
    known = []
    for line in KNOWN_FAILURES.read_text().splitlines():
        if line and not line.startswith("#"):
            pattern = ".*".join(map(re.escape, line.removeprefix("jax ").split("*")))
            known.append(Known(re.compile(pattern), line.startswith("jax ")))
    return known


def complaints(ours: Outcomes, on_jax: Outcomes | None) -> list[str]:
    known, found = read_known(), []
    for case, outcome in sorted(ours.items()):
        if outcome.status != "failed":
            continue
        entry = next((entry for entry in known if entry.pattern.fullmatch(case)), None)
        there = (on_jax or {}).get(case, Outcome("not run")).status
        if entry is None:
            found.append(f"new failure ({there} on JAX): {case}: {outcome.reason}")
        elif there != "not run" and entry.fails_on_jax == (there == "passed"):
            found.append(f"the list is wrong about JAX, where this {there}: {case}")
    return found


def print_stale_entries(ours: Outcomes) -> None:
    for entry in read_known():
        matches = [case for case in ours if entry.pattern.fullmatch(case)]
        if matches and all(ours[case].status == "passed" for case in matches):
            print(f"listed, but passes now: {matches[0]}")


def print_counts(ours: Outcomes, on_jax: Outcomes | None) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case, (status, _) in ours.items():
        # A case that JAX does not have under this name counts against us.
        excused = on_jax is not None and case in on_jax and on_jax[case].status != "passed"
        counts[case.partition("/")[0]]["not on JAX" if excused else status] += 1
    print(f"{'':12}" + "".join(f"{title:>12}" for title in [*COLUMNS, "of run", "of all"]))
    for folder, count in sorted(counts.items()):
        ran = count["passed"] + count["failed"]
        rates = [count["passed"] / max(total, 1) for total in (ran, ran + count["skipped"])]
        cells = [f"{count[column]:12}" for column in COLUMNS] + [f"{rate:12.1%}" for rate in rates]
        print(f"{folder:12}" + "".join(cells))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", default=FOLDERS, help="folders or files in keras/src")
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="pytest's filter on names")
    parser.add_argument("--no-jax", action="store_true", help="run nothing on JAX")
    arguments = parser.parse_args()
    if not arguments.no_jax and importlib.util.find_spec("jax") is None:
        parser.error("JAX is not installed: use `make test-keras`, or pass --no-jax")

    ours = run("surefit", arguments.paths, arguments.k)
    if not ours:
        sys.exit("No test was found")
    on_jax = None
    if not arguments.no_jax:
        others = {case for case, outcome in ours.items() if outcome.status != "passed"}
        files = sorted({case.partition("::")[0] for case in others})
        on_jax = run("jax", files, only=others) if others else {}
    found = complaints(ours, on_jax)
    for complaint in found:
        print(complaint)
    print_stale_entries(ours)
    print_counts(ours, on_jax)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
