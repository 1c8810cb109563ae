"""The QPINN: its gradient beside PennyLane compiled by JAX, and its fit beside the release's."""

import json
from collections.abc import Callable, Iterator
from statistics import geometric_mean

import numpy as np

from benchmarks.harness import ROOT, Row, cpu_seconds, released_source, run_python
from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.qpinn.curve import Piece
from qkforecast.qpinn.loss import PhysicsLoss
from qkforecast.qpinn.problem import PAPER_RANGE, Problem

LAYERS = 3
TIMES = np.linspace(0, 3, 50)
CALLS = 200
# Training was tuned on none of these but the first.
PROBLEMS = [
    {},
    {"random_state": 21},
    {"initial_state": [7, -2, 24], "random_state": 22},
    {"initial_state": [-11, -5, 36], "random_state": 23},
    {"system": "rossler", "t_max": 10, "random_state": 24},
    {"system": "rossler", "initial_state": [4, -3, 0.5], "t_max": 14, "random_state": 25},
]
# From seed to seed, one problem's MSE varies by more than this.
MOST_ERROR_RATIO = 2
# The first fit compiles the simulator. Any other raises unless it finds a solution.
FIT = """
import json, sys, time
from qkforecast import QPINN

QPINN(t_max=0.3, layers=3, stages=2, steps=1, require_solution=False).fit()
found = []
for settings in json.loads(sys.argv[1]):
    start = time.process_time()
    mse = QPINN(**settings).fit().assessment_.mse
    found.append([time.process_time() - start, mse])
print(json.dumps(found))
"""


def rows() -> Iterator[Row]:
    yield _gradient_row()
    yield fit_row()


def fit_row() -> Row:
    with released_source() as released:
        runs = [run_python(one, ["-c", FIT, json.dumps(PROBLEMS)]) for one in (ROOT, released)]
    (ours, our_errors), (theirs, their_errors) = (np.transpose(json.loads(r.output)) for r in runs)
    our_error, their_error = geometric_mean(our_errors), geometric_mean(their_errors)
    np.testing.assert_array_less(our_error, MOST_ERROR_RATIO * their_error)
    ratios = theirs / ours
    note = (
        f"mean of {len(PROBLEMS)} problems, {ratios.min():.1f}× to {ratios.max():.1f}×; typical "
        f"MSE {our_error:.1e} against {their_error:.1e}"
    )
    return Row("Default QPINN fit", "The release", ours.mean(), theirs.mean(), 2, note)


def _gradient_row() -> Row:
    problem = Problem()
    piece = Piece.untrained(TimeAnsatz(LAYERS), PAPER_RANGE, 0.0, 3.0, seed=0)
    loss = PhysicsLoss.plain(problem.system, piece, problem.initial_state, TIMES)
    ours, gradient = _time(lambda: loss.gradient(loss.evaluate(piece.weights)))
    # The peer may take the time derivative whichever way is faster for it.
    peer = []
    for exact in (True, False):
        compiled = _pennylane_gradient(exact)
        seconds, theirs = _time(lambda: np.asarray(compiled(piece.weights)))  # noqa: B023
        np.testing.assert_allclose(gradient, theirs, atol=1e-8 if exact else 0.1)
        peer.append(seconds)
    work = f"QPINN gradient, {LAYERS} layers, {len(TIMES)} points"
    return Row(work, "PennyLane with JAX, warm", ours, min(peer), target=3)


def _time(gradient: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    gradient()
    seconds, results = cpu_seconds(lambda: [gradient() for _ in range(CALLS)])
    return seconds / CALLS, results[-1]


def _pennylane_gradient(exact_time_derivative: bool) -> Callable:
    import jax
    import jax.numpy as jnp
    import pennylane as qml

    jax.config.update("jax_enable_x64", True)

    @qml.qnode(qml.device("default.qubit", wires=4), interface="jax", diff_method="backprop")
    def circuit(s, weights):
        qml.RY(s, 0)
        qml.RZ(s, 1)
        qml.RX(s, 2)
        qml.RY(s / 2, 3)
        for w in weights.reshape(LAYERS, 15):
            for q in range(4):
                qml.RX(w[3 * q], q)
                qml.RY(w[3 * q + 1], q)
                qml.RZ(w[3 * q + 2], q)
            for q in range(3):
                qml.CNOT([q, q + 1])
                qml.RZ(w[12 + q], q + 1)
        return [qml.expval(qml.Z(q)) for q in range(3)]

    def loss(weights):
        def states(times):
            x, y, z = circuit(2 * np.pi * times / 3, weights)
            return jnp.stack([20 * x, 30 * y, 25 * z + 25])

        if exact_time_derivative:
            u, rates = jax.jvp(states, (TIMES,), (np.ones_like(TIMES),))
        else:
            stencil = np.concatenate([TIMES, TIMES + 1e-3, TIMES - 1e-3])
            u, after, before = jnp.split(states(stencil), 3, axis=1)
            rates = (after - before) / 2e-3
        x, y, z = u
        field = jnp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])
        return ((rates - field) ** 2).sum(axis=0).mean() + 10 * ((u[:, 0] - 1) ** 2).sum()

    return jax.jit(jax.grad(loss))
