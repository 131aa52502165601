"""`Model.export`. The engine writes ONNX, and the other formats need another backend."""

import os
from typing import Any, NamedTuple, NoReturn

from surefit import InputError, Tensor, _engine

_OPSET = 18
_BACKENDS = {
    "tf_saved_model": "tensorflow",
    "litert": "tensorflow",
    "openvino": "tensorflow",
    "torch": "torch",
}


def _refuse_format(name: str) -> NoReturn:
    raise NotImplementedError(
        f'the Surefit backend exports format="onnx", and not "{name}". For that, call '
        f'model.save("model.keras"), and then under KERAS_BACKEND={_BACKENDS[name]} call '
        f'keras.saving.load_model("model.keras").export(path, format="{name}")'
    )


class SavedModelExportArchive:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        _refuse_format("tf_saved_model")


class _Spec(NamedTuple):
    name: str
    shape: list[int]
    dtype: str
    categories: list[str] | None = None


def export(
    model: Any,
    filepath: str | os.PathLike[str],
    format: str = "tf_saved_model",
    verbose: bool | None = None,
    input_signature: Any = None,
    opset_version: int | None = None,
) -> None:
    from keras.src.utils import io_utils

    if format in _BACKENDS:
        _refuse_format(format)
    if format != "onnx":
        raise ValueError(f'export: expected the format "onnx", got {format!r}')
    if opset_version not in (None, _OPSET):
        raise ValueError(
            f"export: the Surefit backend writes opset {_OPSET}, not {opset_version}; "
            "onnx.version_converter converts the file"
        )
    instructions = _export_onnx(model, os.fspath(filepath), input_signature)
    if verbose is None or verbose:
        io_utils.print_msg("\n".join([f"Saved artifact at '{filepath}'.", *instructions]))


def _export_onnx(model: Any, path: str, signature: Any) -> list[str]:
    from keras.src import tree

    from keras_surefit.src.guarding import encodings
    from keras_surefit.src.host.exporting import cut_at_lookups

    rest, lookups = cut_at_lookups(model) if signature is None else (model, {})
    _refuse_host_layers(rest)
    if not model.built:
        raise ValueError("export: the model has no weights yet; train it or call it first")
    arguments = _declared_arguments(model) if signature is None else _as_arguments(signature)
    output_names: list[str] = []

    def predict(tensors: list[Tensor]) -> list[Tensor]:
        if lookups:
            pairs = zip(map(id, tree.flatten(arguments)), tensors, strict=True)
            given = [[lookups[key].finish(x) if key in lookups else x for key, x in pairs]]
        else:
            given = tree.pack_sequence_as(arguments, tensors)
        options = {"training": False} if rest._call_has_training_arg else {}
        try:
            outputs = rest(*given, **options)
        finally:
            rest._clear_losses()  # They would outlive their trace.
        named = [(place, y) for place, y in tree.flatten_with_path(outputs) if y is not None]
        output_names[:] = _output_names(model, [place for place, _ in named])
        return [_engine.as_tensor(y) for _, y in named]

    specs = []
    for place, x in tree.flatten_with_path(arguments):
        spec = _spec_of(x, place, len(arguments) > 1, signature is None)
        if id(x) in lookups:
            spec = spec._replace(dtype="int64", categories=lookups[id(x)].categories)
        specs.append(spec)
    encoding = encodings.get(model) if signature is None else None
    return _engine.export_onnx(path, model.name, predict, specs, output_names, encoding)


def _refuse_host_layers(model: Any) -> None:
    from keras_surefit.src.host.layers import needs_host

    for layer in model._flatten_layers():
        if needs_host(layer):
            raise InputError(
                f'{type(layer).__name__} "{layer.name}" cannot be exported: its lookup runs on '
                "the host, outside the graph; export a model that starts after it"
            )


def _declared_arguments(model: Any) -> list[Any]:
    """The arguments of `call`, with something that has a shape and a dtype for each tensor."""
    from keras.src.export.export_utils import _infer_input_signature_from_model

    graph = getattr(model, "_functional", None) or model
    if hasattr(graph, "_inputs_struct"):
        return [graph._inputs_struct]
    if not (inferred := _infer_input_signature_from_model(model)):
        raise ValueError(
            "export: the model's inputs are not known; give input_signature, as in "
            '[keras.InputSpec(shape=(None, 8), dtype="float32")]'
        )
    return list(inferred)


def _as_arguments(signature: Any) -> list[Any]:
    return list(signature) if isinstance(signature, list | tuple) else [signature]


def _spec_of(x: Any, place: tuple[Any, ...], is_one_of_many: bool, is_declared: bool) -> _Spec:
    from keras.backend import standardize_dtype

    if x.shape is None or x.dtype is None:
        raise ValueError(f"export: each input needs a shape and a dtype, got {x}")
    shape = [-1 if size is None else int(size) for size in x.shape]
    if shape and (is_declared or isinstance(x, Tensor) or hasattr(x, "__array_interface__")):
        shape[0] = -1
    keys = [key for key in place if isinstance(key, str)]
    numbers = place if is_one_of_many else place[1:]
    name = "_".join(keys) or getattr(x, "name", None) or "_".join(map(str, ["input", *numbers]))
    return _Spec(name, shape, standardize_dtype(x.dtype))


def _output_names(model: Any, places: list[tuple[Any, ...]]) -> list[str]:
    """A key of a dict, or else the name of the layer that gives the output."""
    graph = getattr(model, "_functional", None) or model
    layers = getattr(graph, "output_names", None) or []
    return [
        layers[i]
        if len(layers) == len(places) and not any(isinstance(key, str) for key in place)
        else "_".join(
            map(str, place if place and isinstance(place[0], str) else ["output", *place])
        )
        for i, place in enumerate(places)
    ]
