"""tf.errors. Surefit's own errors are among them, so a script's handlers catch those too."""

from typing import Any

import surefit

OpError = surefit.Error
InvalidArgumentError = surefit.InputError
OperatorNotAllowedInGraphError = surefit.TracedValueError
ResourceExhaustedError = surefit.OutOfMemoryError

OpError.message = property(str)  # type: ignore[attr-defined]


class _StatusError(surefit.Error):
    """Takes a message alone, or after the node and the operation, which Surefit does not have."""

    def __init__(self, *args: Any, message: str | None = None, **_place: Any) -> None:
        super().__init__(*(args[-1:] if message is None else [message]))


class AbortedError(_StatusError): ...


class AlreadyExistsError(_StatusError): ...


class CancelledError(_StatusError): ...


class DataLossError(_StatusError): ...


class DeadlineExceededError(_StatusError): ...


class FailedPreconditionError(_StatusError): ...


class InternalError(_StatusError): ...


class NotFoundError(_StatusError): ...


class OutOfRangeError(_StatusError): ...


class PermissionDeniedError(_StatusError): ...


class UnavailableError(_StatusError): ...


class UnimplementedError(_StatusError): ...


class UnknownError(_StatusError): ...
