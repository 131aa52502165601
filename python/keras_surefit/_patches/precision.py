"""Places where Keras loses digits."""

from typing import Any


def _keep_float64(module: Any) -> None:
    """`result_type` narrows it, so that some layers of a float64 model would compute in float32.

    In any other model it must narrow, as the data does: there it comes from NumPy's constants.
    """
    narrowed = module._lattice_result_type

    def result_type(*dtypes: Any) -> Any:
        from keras.src.dtype_policies.dtype_policy import dtype_policy  # It imports the backend.

        if "float64" in dtypes and "float64" in (module.config.floatx(), dtype_policy().name):
            return "float64"
        return narrowed(*dtypes)

    module._lattice_result_type = result_type


PATCHES = {
    "keras.src.backend.common.dtypes": _keep_float64,
}
