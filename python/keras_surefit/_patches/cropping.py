"""Outside training, Keras's RandomCrop gives the whole image, and not the size that it promises."""

import functools
from typing import Any


def _crop_the_centre(module: Any) -> None:
    kind = module.RandomCrop
    place, crop = kind.get_random_transformation, kind.transform_images
    move_boxes = kind.transform_bounding_boxes

    @functools.wraps(place)
    def place_window(self: Any, data: Any, training: bool = True, seed: Any = None) -> Any:
        corner = place(self, data, training, seed)
        shape = self.backend.shape(data["images"] if isinstance(data, dict) else data)
        spare = shape[self.height_axis] - self.height, shape[self.width_axis] - self.width
        # A smaller image is resized, as it is in training.
        return corner if training or min(spare) < 0 else (spare[0] // 2, spare[1] // 2)

    @functools.wraps(crop)
    def transform_images(self: Any, images: Any, transformation: Any, training: bool = True) -> Any:
        return crop(self, images, transformation, True)

    @functools.wraps(move_boxes)
    def transform_boxes(
        self: Any, bounding_boxes: Any, transformation: Any, training: bool = True
    ) -> Any:
        top, left = transformation  # Keras takes the first from x and the second from y.
        return move_boxes(self, bounding_boxes, (left, top), True)

    kind.get_random_transformation, kind.transform_images = place_window, transform_images
    kind.transform_bounding_boxes = transform_boxes


PATCHES = {"keras.src.layers.preprocessing.image_preprocessing.random_crop": _crop_the_centre}
