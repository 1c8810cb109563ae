"""A request as native circuits with a price."""

from dataclasses import dataclass

from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.chunks import Circuits, JobOptions
from qkforecast.backends.pubs import build_pubs, entry_count
from qkforecast.backends.requests import Overlaps, Request
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import circuit_cost, pair_cost
from qkforecast.errors import InputError

# The angles of this many five-qubit pairs take about half a gigabyte.
MAX_CIRCUITS = 200_000


@dataclass(frozen=True, eq=False)
class Work:
    """`keys` names the circuit behind each entry of the request."""

    circuits: list[Circuits]
    keys: list[bytes]


def work_for(request: Request, device: Device, options: JobOptions) -> Work:
    if (entries := entry_count(request)) > MAX_CIRCUITS:
        raise InputError(
            f"This takes {entries:,} circuits; the limit for IBM devices is {MAX_CIRCUITS:,}. "
            "Use fewer windows, or landmarks."
        )
    if isinstance(request, Overlaps):
        costs = [pair_cost(device, batch, request.folds) for batch in (request.left, request.kets)]
    else:
        costs = [circuit_cost(device, request.batch, request.folds)]
    seconds = limits.execution_seconds(device.rep_delay, max(cost.duration for cost in costs))
    work = Work([], [b""] * entries)
    for pub in build_pubs(request, device):
        work.circuits.append(circuits := Circuits(pub.circuit, pub.values(), seconds))
        for entry, key in zip(pub.entries, circuits.keys(options), strict=True):
            work.keys[entry] = key
    return work
