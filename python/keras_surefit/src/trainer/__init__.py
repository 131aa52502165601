"""`fit`, `evaluate` and `predict`."""

from keras_surefit.src.trainer.trainer import Trainer

__all__ = ["Trainer"]
