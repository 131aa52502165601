"""Names from files, made safe to show. The rule is that of the engine's messages."""

import re

# The C0 and C1 controls, the marks of direction, and the separators of lines and paragraphs.
_ACTS_ON_TERMINAL = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    return _ACTS_ON_TERMINAL.sub(
        lambda found: r"\n" if found[0] == "\n" else f"\\u{ord(found[0]):04x}", text
    )
