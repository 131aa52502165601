"""Surefit as a Keras 3 backend: set `KERAS_BACKEND=surefit`.

Importing this package loads neither Keras nor the engine. It only installs the import hook, which
an installed wheel's .pth file does when Python starts.
"""

from keras_surefit import _hook

_hook.install()
