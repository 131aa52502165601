"""Code of Keras's that could not be traced as it is."""

import functools
from typing import Any


def _build_optimizers_eagerly(module: Any) -> None:
    """One that a custom step owns is built by its first `apply`, which is traced."""
    from keras_surefit.src.ops.core.tracing import build_eagerly

    module.BackendOptimizer.__init_subclass__ = classmethod(build_eagerly)


def _compile_image_augmentation(module: Any) -> None:
    """Some of those layers refuse compilation for TensorFlow's sake, but trace like any other."""
    from keras_surefit.src.layer import uncompilable_layers

    module.model_supports_jit = lambda model: not uncompilable_layers(model)


def _crop_at_traced_places(module: Any) -> None:
    """RandomCrop writes `x[start : start + size]`, from which a trace cannot tell the size."""
    from keras_surefit.src.ops import core
    from surefit import Tensor

    original = module.RandomCrop.transform_images

    @functools.wraps(original)
    def transform_images(self: Any, images: Any, transformation: Any, training: bool = True) -> Any:
        if not (training and isinstance(transformation[0], Tensor)):
            return original(self, images, transformation, training)
        starts, sizes = [0] * len(images.shape), list(images.shape)
        starts[self.height_axis], starts[self.width_axis] = transformation
        sizes[self.height_axis], sizes[self.width_axis] = self.height, self.width
        return core.slice(core.cast(images, self.compute_dtype), starts, sizes)

    module.RandomCrop.transform_images = transform_images


PATCHES = {
    "keras.src.optimizers.optimizer": _build_optimizers_eagerly,
    "keras.src.trainers.trainer": _compile_image_augmentation,
    "keras.src.layers.preprocessing.image_preprocessing.random_crop": _crop_at_traced_places,
}
