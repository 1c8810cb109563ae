"""Finding the user's IBM account, and an instance that costs nothing unless it was named."""

from typing import Any

from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.calls import call, hide_key
from qkforecast.errors import InputError, unknown_name


class NoAccountError(InputError):
    """Neither the environment nor a saved account holds a key."""


def origin_of(device: Any) -> tuple[Any, str | None]:
    """The QiskitRuntimeService and the instance behind a signed-in back end, else two Nones."""
    runtime = getattr(device, "service", None)
    return (runtime, device._instance) if hasattr(runtime, "_account") else (None, None)


def open_runtime(instance: str | None, like: Any = None) -> tuple[Any, dict[str, Any]]:
    """A QiskitRuntimeService tied to one instance, and that instance's name, plan and CRN.

    It has the account of the service `like`, if one is given, but connections of its own.
    """
    from qiskit_ibm_runtime import QiskitRuntimeService
    from qiskit_ibm_runtime.accounts import AccountManager, AccountNotFoundError

    def find_account() -> Any:
        try:
            return AccountManager.get()
        except AccountNotFoundError:
            return None

    account = call("reading the saved account", find_account) if like is None else like._account
    if account is None:
        raise NoAccountError(
            "No IBM Quantum account was found. Set QISKIT_IBM_TOKEN to your API key, or save it "
            "once with QiskitRuntimeService.save_account. `qkforecast ibm rehearse` needs none."
        )
    hide_key(str(account.token))
    chosen = _choose(call("signing in", account.list_instances), instance or account.instance)

    def sign_in() -> Any:
        if like is None:
            return QiskitRuntimeService(instance=chosen["crn"])
        shared = ("channel", "token", "url", "verify", "private_endpoint")
        return QiskitRuntimeService(
            instance=chosen["crn"],
            proxies=account.proxies and account.proxies.to_dict(),
            url_resolver=like._url_resolver,
            **{name: getattr(account, name) for name in shared},
        )

    return call("signing in", sign_in), chosen


def _choose(instances: list[dict[str, Any]], named: str | None) -> dict[str, Any]:
    if not instances:
        raise InputError(
            "This IBM account has no Quantum instance. Create one at https://quantum.cloud.ibm.com."
        )
    # Left to itself, the client falls back on paid instances.
    free = [each for each in instances if each["pricing_type"] in limits.FREE_PRICING_TYPES]
    names = [each["name"] for each in instances]
    if named in (None, "", "auto"):
        if not free:
            raise InputError(
                f"This account has no free instance, and a paid one is used only when you name it. "
                f"Pass --instance or set QISKIT_IBM_INSTANCE to one of: {', '.join(names)}."
            )
        return free[0]
    for each in free + instances:
        if named in (each["crn"], each["name"]):
            return each
    raise unknown_name("instance of this IBM account", named, names)
