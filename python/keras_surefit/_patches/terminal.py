"""A loaded model's names come from its file, and Keras would print their control characters."""

import functools
import re
from collections.abc import Callable
from typing import Any

from keras_surefit._patches._tools import Overlay

_COLOURED_NUMBER = re.compile(r"(\[color\(\d+\)\]\d+\[/\])")


def _escape_in_summaries(module: Any) -> None:
    from surefit._terminal import escape_controls

    rich = module.rich

    def escape(name: str) -> str:
        return str(rich.markup.escape(escape_controls(name)))

    def escape_connections(cell: str) -> str:
        """Keras escapes no markup in these names, so one could make a link or hide text."""
        parts = _COLOURED_NUMBER.split(cell)
        parts[::2] = map(escape, parts[::2])
        return "".join(parts)

    def make_table(*columns: Any, **options: Any) -> Any:
        table = rich.table.Table(*columns, **options)
        add_cells = table.add_row

        def add_row(*cells: str) -> None:
            pairs = zip(columns, cells, strict=False)
            add_cells(
                *(escape_connections(x) if c.header == "Connected to" else x for c, x in pairs)
            )

        table.add_row = add_row
        return table

    module.rich = Overlay(
        rich,
        markup=Overlay(rich.markup, escape=escape),
        table=Overlay(rich.table, Table=make_table),
    )


def _escape_in_progress_bars(module: Any) -> None:
    from surefit._terminal import escape_controls

    class Name(str):
        """It stays equal to the name that the bar's other settings use."""

        def __format__(self, specification: str) -> str:
            return format(escape_controls(str(self)), specification)

    by_keras = module.Progbar.update

    @functools.wraps(by_keras)
    def update(self: Any, current: int, values: Any = None, finalize: Any = None) -> None:
        named = [(Name(key) if isinstance(key, str) else key, x) for key, x in values or ()]
        by_keras(self, current, named, finalize)

    module.Progbar.update = update


PATCHES: dict[str, Callable[[Any], None]] = {
    "keras.src.utils.progbar": _escape_in_progress_bars,
    "keras.src.utils.summary_utils": _escape_in_summaries,
}
