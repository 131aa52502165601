"""Keras exports only from its own backends, and writes a layer's normalization as arithmetic."""

import functools
from typing import Any


def _export_by_the_engine(module: Any) -> None:
    @functools.wraps(module.Model.export)
    def export(self: Any, *args: Any, **kwargs: Any) -> None:
        from keras_surefit.src.export import export

        export(self, *args, **kwargs)

    module.Model.export = export


def _keep_normalization_whole(module: Any) -> None:
    from surefit import Tensor, _engine

    by_keras = module._layer_normalization

    @functools.wraps(by_keras)
    def normalize(
        x: Any,
        gamma: Any = None,
        beta: Any = None,
        axis: Any = -1,
        epsilon: float | None = None,
        rms_scaling: bool = False,
    ) -> Any:
        if isinstance(x, Tensor) and _engine.stays_whole(x) and not rms_scaling:
            from keras import config, ops

            axes = sorted(each % x.ndim for each in ([axis] if isinstance(axis, int) else axis))
            if axes == list(range(axes[0], x.ndim)) and "float" in x.dtype:
                convert, shape = ops.convert_to_tensor, x.shape[axes[0] :]
                weights = [
                    _engine.broadcast_to(convert(usual if given is None else given, x.dtype), shape)
                    for given, usual in ((gamma, 1.0), (beta, 0.0))
                ]
                epsilon = config.epsilon() if epsilon is None else epsilon
                operation = _engine.Whole.LAYER_NORMALIZATION
                return _engine.whole(operation, [x, *weights], x.shape, axes[0], epsilon)
        return by_keras(x, gamma, beta, axis, epsilon, rms_scaling)

    module._layer_normalization = normalize


PATCHES = {
    "keras.src.models.model": _export_by_the_engine,
    "keras.src.ops.nn": _keep_normalization_whole,
}
