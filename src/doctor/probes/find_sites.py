"""Says where this interpreter looks for packages, on descriptor 3.

It is run with -I -S, under which importing `site` executes no .pth file and no customisation. That
also leaves a virtual environment unnoticed, so this follows pyvenv.cfg as `site` would.
"""

import os
import site
import sys
from pathlib import Path

base_prefixes = [sys.base_prefix, sys.base_exec_prefix]
folders = []
sees_system = True
for prefix in list(Path(sys.executable).parents)[:2]:
    if (prefix / "pyvenv.cfg").is_file():
        settings = (prefix / "pyvenv.cfg").read_bytes().lower().replace(b" ", b"")
        sees_system = b"include-system-site-packages=false" not in settings
        sys.prefix = sys.exec_prefix = str(prefix)  # Debian's `site` looks at these.
        folders += site.getsitepackages([sys.prefix])
        break
if sees_system:
    if not os.environ.get("PYTHONNOUSERSITE"):
        folders.append(site.getusersitepackages())
    folders += site.getsitepackages(base_prefixes)

lines = [
    "version " + sys.version.split()[0],
    "executable " + sys.executable,
    "prefix " + sys.prefix,
]
lines += ["site " + folder for folder in folders]
os.write(3, os.fsencode("\n".join(lines)))
