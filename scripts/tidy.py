"""Runs clang-tidy on the project's C++ files, or on those under the paths given.

Much of clang-tidy's time goes on the standard headers, so the files under a folder such as
src/train are checked together, as one translation unit. These batches are larger than the
build's, which are kept small for the sake of rebuilds. A file is skipped if it, the project's
headers that it includes, its flags and the checks are what they were in a clean run.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CLEAN = BUILD / "tidy"
CONFIG = ROOT / ".clang-tidy"
# From version 22 it leaves the system's headers out of its checks, and takes half as long.
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy"
LARGEST_BATCH = 32

# clang-format indents nothing for a namespace, so its declarations start in the first column.
ANONYMOUS_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.M | re.S)
DECLARED_NAME = re.compile(
    r"^(?!TEST|template|ON_EACH|INSTANTIATE|using )"
    r"(?:SUREFIT_OP\(\s*|\w[^(={;\n]*?)(\w+)(?: final)?(?: : |\s*[(={;,])",
    re.M,
)
IDLE_FLAG = re.compile(r"-[WfO]")  # Warnings and optimisation.
INCLUDED = re.compile(r'^#include "(.+?)"', re.M)
ERROR_IN = re.compile(r"^(.+?):\d+:\d+: error: ", re.M)


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    stamp: Path  # Exists once this very input has been found clean.
    private_names: frozenset[str]
    defines_macros: bool

    @property
    def area(self) -> tuple[str, ...]:
        return self.path.parent.relative_to(ROOT).parts[:2]

    def fits_with(self, other: "Source") -> bool:
        return (
            (self.area, self.flags) == (other.area, other.flags)
            and not (self.defines_macros or other.defines_macros)
            and self.private_names.isdisjoint(other.private_names)
        )


def files_of(entry: dict[str, str]) -> list[dict[str, str]]:
    """The entry itself, or one for each file if the build compiles several together."""
    path = Path(entry["file"])
    if path.parent.name != "Unity":
        return [entry]
    return [{**entry, "file": file} for file in INCLUDED.findall(path.read_text())]


def with_includes(path: Path, folders: list[Path]) -> dict[Path, str]:
    """The text of the file, and of all that it includes in quotes, directly or not."""
    texts: dict[Path, str] = {}
    pending = [path]
    while pending:
        if (file := pending.pop()) not in texts and file.is_file():
            texts[file] = file.read_text()
            names = INCLUDED.findall(texts[file])
            pending += [folder / name for name in names for folder in (file.parent, *folders)]
    return texts


def read_source(entry: dict[str, str], settings: bytes) -> Source:
    path = Path(entry["file"])
    words = shlex.split(entry["command"])[1:]
    flags = tuple(word for word in words[: words.index("-o")] if not IDLE_FLAG.match(word))
    texts = with_includes(path, [Path(flag[2:]) for flag in flags if flag.startswith("-I")])
    text = texts[path]
    digest = hashlib.sha256(settings + repr((flags, texts)).encode()).hexdigest()
    names = DECLARED_NAME.findall("".join(ANONYMOUS_NAMESPACE.findall(text)))
    return Source(path, flags, CLEAN / digest, frozenset(names), "\n#define " in text)


def make_batches(sources: list[Source]) -> list[list[Source]]:
    batches: list[list[Source]] = []
    for source in sources:
        for batch in batches:
            if len(batch) < LARGEST_BATCH and all(map(source.fits_with, batch)):
                batch.append(source)
                break
        else:
            batches.append([source])
    return sorted(batches, key=len, reverse=True)


def run_clang_tidy(batch: list[Source]) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=CLEAN) as together:
        together.writelines(f'#include "{source.path}"\n' for source in batch)
        together.flush()
        file = together.name if len(batch) > 1 else str(batch[0].path)
        command = [CLANG_TIDY, "--quiet", f"--config-file={CONFIG}", file, "--", *batch[0].flags]
        if CLANG_TIDY == "clang-tidy":  # Before version 22 it takes `value()` for unchecked too.
            command.insert(1, "--checks=-bugprone-unchecked-optional-access")
        # The flags are GCC's, and warnings are the compiler's business.
        return subprocess.run(
            [*command, "-w"], cwd=BUILD, capture_output=True, text=True, check=False
        )


def check(batch: list[Source]) -> bool:
    result = run_clang_tidy(batch)
    if result.returncode == 0:
        for source in batch:
            source.stamp.touch()
        return True
    if len(batch) == 1 or (result.returncode == 1 and "clang-diagnostic" not in result.stdout):
        print(result.stdout or result.stderr, end="", flush=True)
        return False

    # The files do not compile together, which is no fault of theirs. Part them and try again.
    blamed = {(BUILD / path).resolve() for path in ERROR_IN.findall(result.stdout)}
    apart = [source for source in batch if source.path in blamed]
    if len(apart) in (0, len(batch)):
        apart = batch[: len(batch) // 2]
    results = [check(apart), check([source for source in batch if source not in apart])]
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT])
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    def wanted(entry: dict[str, str]) -> bool:
        file = Path(entry["file"]).resolve()
        chosen = any(file.is_relative_to(path.resolve()) for path in arguments.paths)
        return chosen and file.suffix == ".cpp" and not file.is_relative_to(BUILD)

    commands = json.loads((BUILD / "compile_commands.json").read_text())
    entries = [entry for command in commands for entry in files_of(command) if wanted(entry)]
    if not entries:
        parser.error("the build has no C++ files there")
    settings = subprocess.check_output([CLANG_TIDY, "--version"]) + CONFIG.read_bytes()
    CLEAN.mkdir(exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        sources = [read_source(entry, settings) for entry in entries]
        changed = [source for source in sources if not source.stamp.exists()]
        batches = make_batches(changed)
        print(f"clang-tidy: {len(changed)} of {len(sources)} files, in {len(batches)} batches")
        sys.stdout.flush()
        results = list(pool.map(check, batches))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
