"""Runs Keras's own tests on the Surefit backend, and compares with the list of known failures.

The tests come with conda-forge's keras package, not with PyPI's. A case that asks for a dtype which
the engine lacks is a failure too, but is recognised by its error and not listed. The exit status is
1 if any other case fails that is not on the list. One that needs an absent package is skipped.
"""

import argparse
import importlib.util
import os
import re
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parent.parent
KNOWN_FAILURES = ROOT / "tests" / "python" / "keras_known_failures.txt"
FOLDERS = ["layers", "losses", "metrics", "optimizers", "callbacks", "ops"]
COLUMNS = ["passed", "no dtype", "known", "new", "skipped", "files unread"]
MISSING_DTYPE = re.compile(r"Surefit has no dtype|Expected int8 tensor|of dtype complex")
# Many tests need TensorFlow, grain or Orbax, whatever the backend.
MISSING_PACKAGE = re.compile(r"No module named '(?!keras|surefit)|ImportError: .*pip install")


class Results:
    """A pytest plug-in that puts each case under one of COLUMNS."""

    def __init__(self, known: set[str]) -> None:
        self.known = known
        self.outcomes: dict[str, str] = {}
        self.reasons: dict[str, str] = {}

    def pytest_configure(self, config: Any) -> None:
        for marker in ("requires_trainable_backend", "multi_device"):  # From Keras's conftest.py.
            config.addinivalue_line("markers", marker)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.record(
                report, "files unread" if MISSING_PACKAGE.search(report.longreprtext) else ""
            )

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed and MISSING_PACKAGE.search(report.longreprtext):
            self.record(report, "skipped")
        elif report.failed:
            self.record(report, "no dtype" if MISSING_DTYPE.search(report.longreprtext) else "")
        elif report.skipped or report.when == "call":
            self.outcomes.setdefault(report.nodeid, report.outcome)

    def record(self, report: Any, outcome: str) -> None:
        self.outcomes[report.nodeid] = outcome or (
            "known" if report.nodeid in self.known else "new"
        )
        crash = getattr(report.longrepr, "reprcrash", None)
        reason = crash.message if crash else report.longreprtext[-300:]
        self.reasons[report.nodeid] = " ".join(reason.split())[:300]

    def cases(self, *outcomes: str) -> set[str]:
        return {case for case, outcome in self.outcomes.items() if outcome in outcomes}

    def print_counts(self) -> None:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for case, outcome in self.outcomes.items():
            counts[case.partition("/")[0]][outcome] += 1
        print(f"{'':12}" + "".join(f"{column:>13}" for column in [*COLUMNS, "pass rate"]))
        for folder, count in sorted(counts.items()):
            rate = count["passed"] / max(sum(count[column] for column in COLUMNS[:4]), 1)
            cells = "".join(f"{count[column]:13}" for column in COLUMNS)
            print(f"{folder:12}{cells}{rate:13.1%}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", default=FOLDERS, help="folders or files in keras/src")
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="pytest's filter on names")
    parser.add_argument("--update", action="store_true", help="rewrite the list for the cases run")
    arguments = parser.parse_args()

    spec = importlib.util.find_spec("keras")
    source = Path(spec.origin).parent / "src" if spec and spec.origin else None
    if source is None or not (source / "losses" / "losses_test.py").exists():
        sys.exit("Keras's tests are not installed: use conda-forge's keras package")
    os.environ["KERAS_BACKEND"] = "surefit"
    importlib.import_module("keras_surefit")

    known = set(KNOWN_FAILURES.read_text().splitlines())
    results = Results(known)
    options = ["-c", os.devnull, f"--rootdir={source}", "-p", "no:cacheprovider", "-k", arguments.k]
    # pytest's own tracebacks parse the test's file anew for each failure, and some files are huge.
    options += ["--tb=native", "--assert=plain", "-q", "--no-summary"]
    options += ["--continue-on-collection-errors"]
    with tempfile.TemporaryDirectory() as scratch:  # Some tests write files where they run.
        os.chdir(scratch)
        status = pytest.main([*options, *(str(source / p) for p in arguments.paths)], [results])
        os.chdir(ROOT)

    for case in sorted(results.cases("new")):
        print(f"new failure: {case}: {results.reasons[case]}")
    for case in sorted(results.cases("passed") & known):
        print(f"passes now: {case}")
    results.print_counts()
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        return int(status)
    if arguments.update:
        failing = known - set(results.outcomes) | results.cases("known", "new")
        KNOWN_FAILURES.write_text("".join(f"{case}\n" for case in sorted(failing)))
        return 0
    return 1 if results.cases("new") else 0


if __name__ == "__main__":
    sys.exit(main())
