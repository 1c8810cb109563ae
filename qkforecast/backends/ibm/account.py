"""Finding the user's IBM account, and an instance that costs nothing unless it was named."""

from typing import Any

from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.calls import call, hide_key
from qkforecast.errors import InputError, unknown_name


class NoAccountError(InputError):
    """Neither the environment nor a saved account holds a key."""


def open_runtime(instance: str | None) -> tuple[Any, dict[str, Any]]:
    """A QiskitRuntimeService tied to one instance, and that instance's name, plan and CRN."""
    from qiskit_ibm_runtime import QiskitRuntimeService
    from qiskit_ibm_runtime.accounts import AccountManager, AccountNotFoundError

    def find_account() -> Any:
        try:
            return AccountManager.get()
        except AccountNotFoundError:
            return None

    account = call("reading the saved account", find_account)
    if account is None:
        raise NoAccountError(
            "No IBM Quantum account was found. Set QISKIT_IBM_TOKEN to your API key, or save it "
            "once with QiskitRuntimeService.save_account. `qkforecast ibm rehearse` needs none."
        )
    hide_key(str(account.token))
    chosen = _choose(call("signing in", account.list_instances), instance or account.instance)
    return call("signing in", lambda: QiskitRuntimeService(instance=chosen["crn"])), chosen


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
