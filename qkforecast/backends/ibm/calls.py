"""One call into IBM's client: under a deadline, with the key kept out of all that it says."""

import json
import logging
import threading
import warnings
from collections.abc import Callable
from textwrap import shorten
from typing import Any, TypeVar
from urllib.parse import quote_plus

from qkforecast.backends.ibm import limits
from qkforecast.errors import InputError, RunError
from qkforecast.progress import Stage

T = TypeVar("T")

THREAD_NAME = "qkforecast-ibm"
_CLIENT_LOGGERS = ("qiskit_ibm_runtime", "ibm-cloud-sdk-core", "urllib3")
_LONGEST_REPLY = 1000
_keys: set[str] = set()
# Threads that changed the filters out of turn could leave every warning switched off.
_warning_filters = threading.Lock()


class ServiceError(RunError):
    """A call that failed. `status` is the HTTP status, where there was one."""

    def __init__(self, message: str, status: int | None = None, reply: str = "") -> None:
        super().__init__(message)
        self.status, self.reply = status, reply


class SilenceError(ServiceError):
    """A call that passed its deadline, and may still be under way."""


def hide_key(key: str) -> None:
    """Keep `key` out of our messages and the client's logs, even if a server echoes it."""
    _keys.update(filter(None, (key.strip(), quote_plus(key.strip()))))
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(_CLIENT_LOGGERS):
            logging.getLogger(name).addFilter(_redact_record)


def redact(text: str) -> str:
    for key in _keys:
        text = text.replace(key, "[key]")
    return text


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args, record.exc_info = redact(record.getMessage()), None, None
    return True


def call(doing: str, work: Callable[[], T], *, transfer_bytes: int = 0) -> T:
    """The result of `work`, or a ServiceError that says what we were `doing`.

    The client can hang for ever, so `work` runs in a thread that we can walk away from. Its
    exceptions hold requests, and with them the key, so only their redacted text leaves it.
    """
    outcome: dict[str, Any] = {}

    def run() -> None:
        try:
            outcome["value"] = work()
        except (InputError, RunError) as error:
            outcome["error"] = error
        except Exception as error:
            outcome["error"] = _translate(doing, error)

    seconds = reply_seconds(transfer_bytes)
    thread = threading.Thread(target=run, name=THREAD_NAME, daemon=True)
    with Stage(f"IBM Quantum: {doing}"), _warning_filters, warnings.catch_warnings():
        # The client warns of a spent quota or a paused device, which we check ourselves.
        warnings.simplefilter("ignore")
        thread.start()
        thread.join(seconds)
    if "value" in outcome:
        return outcome["value"]
    raise outcome.get("error") or SilenceError(
        f"IBM Quantum did not answer within {seconds:.0f} s while {doing}. Nothing is lost: "
        "check the network and run the same command again."
    )


def reply_seconds(transfer_bytes: int = 0) -> float:
    return limits.REPLY_SECONDS + transfer_bytes / limits.SLOWEST_BYTES_PER_SECOND


def one_line(text: str) -> str:
    """The service's words on one line, without the key."""
    return shorten(redact(text), _LONGEST_REPLY, placeholder=" ...")


def explained(reason: object, code: object, remedy: object) -> str:
    """IBM's reason for a failure, with its error code and its remedy where it gives them."""
    parts = (code and f"Error {code}", reason, remedy and f"IBM advises: {remedy}")
    return ". ".join(str(part).strip().rstrip(".") for part in parts if part)


def _explanation(reply: str) -> str:
    """IBM's own errors are JSON, and a gateway's may be anything."""
    try:
        errors = json.loads(reply)["errors"]
        return ". ".join(explained(e["message"], e.get("code"), e.get("solution")) for e in errors)
    except (ValueError, KeyError, TypeError):
        return reply


def _translate(doing: str, error: BaseException) -> Exception:
    # The client wraps errors in vaguer ones: it reports a dead network as a bad token.
    status = url = None
    while True:
        response = getattr(error, "response", None)
        response = getattr(error, "http_response", response)
        if response is not None:
            status, url = response.status_code, response.url
        cause = error.__cause__ or error.__context__
        if status is not None or cause is None:
            break
        error = cause
    detail = one_line(str(error) if response is None else _explanation(response.text))
    if status == 401 or (status in (400, 403) and str(url).endswith("/identity/token")):
        return InputError(
            f"IBM Cloud refused the API key (HTTP {status}) while {doing}. Check QISKIT_IBM_TOKEN "
            "or the saved account, or create a new key at https://quantum.cloud.ibm.com."
        )
    cause_text = f"HTTP {status}" if status else type(error).__name__
    return ServiceError(
        f"IBM Quantum failed while {doing} ({cause_text}: {detail}). Nothing is lost: run the "
        "same command again.",
        status,
        detail,
    )
