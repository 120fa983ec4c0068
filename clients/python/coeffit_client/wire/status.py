"""The errors of a remote call, and the one map between errors and gRPC statuses."""

from google.rpc import code_pb2, error_details_pb2, status_pb2

from coeffit_client.errors import CoeffitError, InputError, Violation
from coeffit_client.v1 import fit_pb2

# A status travels in metadata, and gRPC replaces one of more than 8 KiB with RESOURCE_EXHAUSTED.
MAX_VIOLATIONS = 20
MAX_VIOLATION_BYTES = 4000
MAX_DESCRIPTION_BYTES = 2000
MAX_TEXT_BYTES = 500


class NotFoundError(CoeffitError, LookupError):
    """The server has no fit with this id."""


class StateError(CoeffitError):
    """The fit is not in a state that allows this, such as deleting one that is still running."""


class AccessError(CoeffitError):
    """The token is missing or wrong."""


class UnavailableError(CoeffitError, ConnectionError):
    """The server cannot be reached, or is shutting down."""


class DeadlineError(CoeffitError, TimeoutError):
    """There was no answer in time. A fit that was being waited for goes on."""


class ExhaustedError(CoeffitError):
    """The server's queue or disk is full, or the request is too large."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """Seconds. None where trying again will not help."""


class ServerError(CoeffitError):
    """The work failed on the server for a reason other than its input."""


_CODES: dict[type[CoeffitError], int] = {
    InputError: code_pb2.INVALID_ARGUMENT,
    NotFoundError: code_pb2.NOT_FOUND,
    StateError: code_pb2.FAILED_PRECONDITION,
    AccessError: code_pb2.UNAUTHENTICATED,
    UnavailableError: code_pb2.UNAVAILABLE,
    DeadlineError: code_pb2.DEADLINE_EXCEEDED,
    ExhaustedError: code_pb2.RESOURCE_EXHAUSTED,
}


def status_of(error: CoeffitError) -> status_pb2.Status:
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), code_pb2.INTERNAL)
    status = status_pb2.Status(code=code, message=_clipped(str(error)))
    if isinstance(error, InputError):
        request = error_details_pb2.BadRequest()
        for violation in error.violations[:MAX_VIOLATIONS]:
            description = _clipped(violation.message, MAX_DESCRIPTION_BYTES)
            request.field_violations.add(field=_clipped(violation.where), description=description)
            if request.ByteSize() > MAX_VIOLATION_BYTES:
                del request.field_violations[-1]
                break
        status.details.add().Pack(request)
    elif isinstance(error, ExhaustedError) and error.retry_after is not None:
        hint = error_details_pb2.RetryInfo()
        hint.retry_delay.FromMilliseconds(round(1000 * error.retry_after))
        status.details.add().Pack(hint)
    return status


def error_of(status: status_pb2.Status) -> CoeffitError:
    request, hint = error_details_pb2.BadRequest(), error_details_pb2.RetryInfo()
    if any(detail.Unpack(request) for detail in status.details):
        return InputError(*(Violation(fault.field, fault.description) for fault in request.field_violations))
    if any(detail.Unpack(hint) for detail in status.details):
        return ExhaustedError(status.message, hint.retry_delay.ToMilliseconds() / 1000)
    kind = next((kind for kind, code in _CODES.items() if code == status.code), ServerError)
    return InputError.at("", status.message) if kind is InputError else kind(status.message)


def pack_failure(error: CoeffitError) -> fit_pb2.Failure:
    """An error that one fit alone met."""
    violations = error.violations if isinstance(error, InputError) else ()
    return fit_pb2.Failure(message=str(error), violations=map(vars, violations))


def unpack_failure(failure: fit_pb2.Failure) -> CoeffitError:
    violations = [Violation(one.where, one.message) for one in failure.violations]
    return InputError(*violations) if violations else ServerError(failure.message)


def _clipped(text: str, limit: int = MAX_TEXT_BYTES) -> str:
    data = text.encode()
    return text if len(data) <= limit else data[:limit].decode(errors="ignore") + "…"
