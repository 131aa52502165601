"""The names that Python code uses, and whether that code is the user's."""

import dis
import functools
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType

import keras

import surefit

_LIBRARIES = (
    Path(sysconfig.get_path("stdlib")),
    Path(keras.__file__).parent,
    Path(surefit.__file__).parent,
    Path(__file__).parents[2],
)
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")


@dataclass
class Names:
    # Attributes that are loaded, and strings that `getattr` could be given.
    attributes: set[str] = field(default_factory=set)
    # A global or closed-over variable with the attributes after it, as in `np.random.rand`.
    paths: set[tuple[str, ...]] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)
    # Loaded and stored on one line, as in `self.calls += 1`. That load is not listed above.
    updated: set[str] = field(default_factory=set)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """Those of the functions that are nested in it count too."""
    names = Names()
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    stores = {(_line(step), step.argval) for step in steps if step.opname in _STORES}
    names.stored.update(name for _, name in stores)
    path: tuple[str, ...] = ()
    for step in steps:
        is_attribute = step.opname in _ATTRIBUTE_LOADS
        if not is_attribute and step.opname not in _VARIABLE_LOADS:
            path = ()
        elif (_line(step), step.argval) in stores:
            names.updated.add(step.argval)
            path = ()
        elif is_attribute:
            names.attributes.add(step.argval)
            path = path and (*path, step.argval)
        else:
            path = (step.argval,)
        if path:
            names.paths.add(path)
    for constant in code.co_consts:
        if isinstance(constant, str) and constant.isidentifier():
            names.attributes.add(constant)
        elif isinstance(constant, CodeType):
            for kind, found in vars(names_in(constant)).items():
                getattr(names, kind).update(found)
    return names


def _line(step: dis.Instruction) -> int | None:
    return step.positions.lineno if step.positions else None


@functools.lru_cache(maxsize=4096)
def is_users_file(name: str) -> bool:
    """Whether it is a script or a notebook's cell, and no part of an installed package."""
    path = Path(name)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not (
        installed or name.startswith("<frozen") or any(map(path.is_relative_to, _LIBRARIES))
    )


def is_users_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return name not in sys.builtin_module_names and (file is None or is_users_file(file))
