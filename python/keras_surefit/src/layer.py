"""The base class that Keras mixes into every layer."""


class BackendLayer:
    """Adds nothing: the engine finds a step's variables by tracing it."""
