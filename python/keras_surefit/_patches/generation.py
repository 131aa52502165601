"""KerasHub's `generate`, which it compiles only on the backends that it knows."""

from typing import Any


def _compile_generation(module: Any) -> None:
    from keras_surefit.src.trainer.generating import make_generate_function

    for kind in list(vars(module).values()):
        if isinstance(kind, type) and "make_generate_function" in vars(kind):
            kind.make_generate_function = make_generate_function  # type: ignore[attr-defined]


PATCHES = {
    f"keras_hub.src.models.{task}": _compile_generation
    for task in ("causal_lm", "text_to_image", "image_to_image", "inpaint")
}
