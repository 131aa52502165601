"""The rules of docs/architecture.md that the compiler cannot keep by itself."""

import ast
import graphlib
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

COMMENT = re.compile(r"//.*")
# The C++ library's headers have no ".h". Every other header must be one of these libraries'.
SYSTEM_HEADER = re.compile(
    r"#include <(?!fmt/|hwy/|nanobind/|Python|cu|nv|hdf5|H5|zip|zlib|png|jpeglib|jerror|utf8proc"
    r"|expat|gif_lib|stb/|webp/|iconv|uchardet|unicode/|crc32c|protozero/|isa-l|\w+intrin)"
    r"[\w/]+\.h>|#include <csignal>"
)
# The C library's own headers declare these too, so no include gives them away.
POSIX_NAME = re.compile(
    r"(?<![\w.>])(setenv|unsetenv|putenv|environ|fileno|fdopen|popen|fseeko|ftello|mk[do]?s?temp"
    r"|realpath|posix_\w+|pthread_\w+|getloadavg|localtime_r|gmtime_r|strn?casecmp|strnlen|strdup"
    r"|ssize_t|off_t|pid_t|mode_t)\b"
)
KERNEL_PATH = re.compile(r'"/(proc|sys)\b')

# Functions that a folder declares and a later one defines.
DEFINED_LATER = {
    "backend_for",
    "gpu_platform",
    "keras::reader_of_own_model",
    "memory_of",
    "run_constant_graph",
    "run_eagerly",
}


def lines_matching(pattern, *allowed):
    """The product's lines of C++ that match, but for those in the `allowed` files and folders."""
    found = []
    for folder in ("include", "src", "cli", "python/bindings"):
        for path in sorted((ROOT / folder).rglob("*")):
            name = path.relative_to(ROOT).as_posix()
            if path.suffix not in (".h", ".cpp") or name.startswith(allowed):
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                if pattern.search(COMMENT.sub("", line)):
                    found.append(f"{name}:{number}: {line.strip()}")
    return found


def test_only_core_os_calls_the_operating_system():
    assert lines_matching(SYSTEM_HEADER, "src/core/os/") == []
    assert lines_matching(POSIX_NAME, "src/core/os/") == []
    # The doctor's probes read a machine's files as plain text, under any root folder.
    assert lines_matching(KERNEL_PATH, "src/core/os/", "src/doctor/probes/") == []


def test_only_the_registry_names_the_cuda_back_end():
    # nanobind has a `device::cuda` of its own.
    cuda = re.compile(r'(?<!device::)\bcuda::|#include ("backend/cuda/|<(cu|nv)\w*\.h>)')
    assert lines_matching(cuda, "src/backend/cuda/", "src/backend/registry.cpp") == []


def objects_by_folder():
    commands = ROOT / "build" / "compile_commands.json"
    if not commands.exists():
        pytest.skip("there is no build")
    order = re.findall(r"surefit_add_folder\((\w+)", (ROOT / "src/CMakeLists.txt").read_text())
    objects = {folder: [] for folder in order}
    for entry in json.loads(commands.read_text()):
        words = shlex.split(entry["command"])
        output = Path(entry["directory"], words[words.index("-o") + 1])
        if (target := re.search(r"/surefit_(\w+)\.dir/", str(output))) and target[1] in objects:
            objects[target[1]].append(output)
    return objects


def test_folders_link_only_to_those_before_them():
    used_so_far, upwards = {}, set()
    for folder, objects in objects_by_folder().items():
        listing = subprocess.check_output(["nm", "--demangle", *objects], text=True)
        symbols = re.findall(r"^.{16} ([UTDBR]) surefit::(.+)", listing, re.MULTILINE)
        for kind, name in symbols:
            if kind != "U" and name in used_so_far:
                upwards.add((re.split(r"[(\[]", name)[0], used_so_far[name], folder))
        used_so_far |= {name: folder for kind, name in symbols if kind == "U"}
    assert sorted(use for use in upwards if use[0] not in DEFINED_LATER) == []


def imports_of(path, module, modules):
    """The modules that the file imports anywhere, in functions too."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            base = ".".join(parts + ([node.module] if node.module else []))
            for alias in node.names:
                yield f"{base}.{alias.name}" if f"{base}.{alias.name}" in modules else base


def test_the_python_packages_have_no_import_cycle():
    packages = ROOT / "python"
    modules = {
        ".".join(path.relative_to(packages).with_suffix("").parts).removesuffix(".__init__"): path
        for path in packages.rglob("*.py")
    }
    known = {*modules, "surefit._engine"}
    graph = {name: set(imports_of(path, name, known)) - {name} for name, path in modules.items()}
    graphlib.TopologicalSorter(graph).prepare()  # Its CycleError names the modules.
