"""The manual lists every finding that the sources can make, and every fact of a snapshot."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

ID = r'"[a-z][a-z0-9]*(?:-[a-z0-9]+)*"'
HYPHENATED = r'"[a-z][a-z0-9]*(?:-[a-z0-9]+)+"'
CHOICE = rf"(?:[^;{{}}\"]*\?\s*{ID}\s*:\s*)?{ID}"  # One id, or `condition ? one : another`.

# The ways in which the sources state an id. The helpers that make findings take the id first, and
# then a severity or a message.
STATEMENTS = [
    rf"\.id =\s*({CHOICE})",
    rf"({CHOICE}),\s*(?:Severity::|kInfo|kWarning|kError|error_if\()",
    rf"(?:add\(out,|refuse_as\(|Refusal\()\s*({CHOICE})",
    rf"[({{]\s*({HYPHENATED}),\s*(?:fmt::format\(|error\.what\(|\"[^\"]* [^\"]* )",
    rf"\b(?:note|warn|report|show|finding|Finding)\w*\(\s*({HYPHENATED})",
]


def stated_ids():
    found = {}
    for folder in ("src", "cli", "python"):
        for path in sorted((ROOT / folder).rglob("*")):
            if path.suffix not in (".cpp", ".h", ".py"):
                continue
            text = path.read_text(encoding="utf-8")
            for statement in STATEMENTS:
                for literals in re.findall(statement, text):
                    for literal in re.findall(ID, literals):
                        found[literal.strip('"')] = path.relative_to(ROOT)
    return found


def test_the_search_finds_ids_in_each_way_that_they_are_stated():
    assert stated_ids().keys() >= {
        "bad-usage",
        "checkpoint-damaged",
        "driver-missing",
        "label-out-of-range",
        "multiprocessing-hang",
        "overfitting",
        "resumed",
        "samples-filled",
        "samples-skipped",
    }


def test_every_finding_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    missing = [f"{id_} ({path})" for id_, path in stated_ids().items() if f"`{id_}`" not in manual]
    assert not missing, "\n".join(missing)


def test_the_manual_has_the_schema_of_snapshots():
    schema = (ROOT / "src/doctor/snapshot_fields.h").read_text(encoding="utf-8")
    page = (ROOT / "docs/doctor-snapshots.md").read_text(encoding="utf-8")
    names = re.findall(r'^  f\("(\w+)"', schema, re.MULTILINE)
    cells = re.findall(r"^\| (`[^|]*) \|", page.partition("## Schema")[2], re.MULTILINE)
    assert "compute_capability" in names
    assert sorted(re.findall(r"`(\w+)`", "".join(cells))) == sorted(names)
