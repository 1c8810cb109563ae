"""What a Gram matrix says about its kernel. It may come from any kernel and any back end.

A measured matrix can be slightly asymmetric or indefinite. Each function takes its symmetric
part, and `geometric_difference` drops negative eigenvalues.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from qkforecast.arrays import Floats, finite_array
from qkforecast.decomposing import decomposed
from qkforecast.errors import InputError, require_integer, require_positive

_ROUNDING = 1e-13


def entry_variance(gram: ArrayLike) -> float:
    """The variance of the entries off the diagonal. It falls to 0 as a kernel concentrates."""
    return float(_off_diagonal(_square("gram", gram)).var())


def leading_eigenvalue(gram: ArrayLike) -> float:
    """The largest eigenvalue over the trace: 1/M for the identity, and 1 at rank one."""
    matrix = _unit_trace("gram", _square("gram", gram))
    return _largest_eigenvalue(matrix, "Leading eigenvalue") / len(matrix)


def expressivity(gram: ArrayLike, qubits: int) -> float:
    """sqrt(mean κ² − 2 / (d (d + 1))) over distinct pairs, with d = 2**qubits.

    For fidelities, this is the distance of the states' second moment from that of Haar-random
    states, so a smaller figure means a more expressive circuit. A sample that falls below
    Haar's moment by chance gives 0.
    """
    size = 2.0 ** require_integer("qubits", qubits, 1, 500)
    moment = (_off_diagonal(_square("gram", gram)) ** 2).mean()
    return float(np.sqrt(max(moment - 2 / (size * (size + 1)), 0.0)))


def frobenius_distance(gram: ArrayLike, reference: ArrayLike) -> float:
    """‖K − K_ref‖ / ‖K‖."""
    matrix, other = _pair(gram, reference)
    return float(np.linalg.norm(matrix - other) / _norm("gram", matrix))


def target_alignment(gram: ArrayLike, targets: ArrayLike) -> float:
    """⟨K, YYᵀ⟩ / (‖K‖ ‖YYᵀ‖), where Y has one row for each window. Nothing is centred."""
    matrix, labels = _square("gram", gram), finite_array("targets", targets)
    if labels.shape[:1] != (len(matrix),):
        raise InputError(
            f"targets has shape {labels.shape}, but gram has {len(matrix)} rows. Give one row "
            "of targets for each window."
        )
    labels = labels.reshape(len(matrix), -1)
    overlap = np.vdot(matrix @ labels, labels)
    # YᵀY has the norm of YYᵀ, and is far smaller.
    return float(overlap / (_norm("gram", matrix) * _norm("targets", labels.T @ labels)))


def geometric_difference(gram: ArrayLike, reference: ArrayLike, ridge: float = 0.01) -> float:
    """sqrt(‖√K (K_ref + λI)⁻¹ √K‖₂), with both traces scaled to M and λ = `ridge`.

    With a quantum K and a classical K_ref this is g_CQ. Near 1, the reference can learn whatever
    K can; only near √M is there room for a large lead. It grows as λ shrinks, so quote the two
    together.
    """
    ridge = max(require_positive("ridge", ridge), 10 * _ROUNDING)
    matrix, other = _pair(gram, reference)
    own = _semidefinite(_unit_trace("gram", matrix))
    others = _semidefinite(_unit_trace("reference", other)) + ridge * np.eye(len(other))
    # L⁻¹ K L⁻ᵀ, in its lower triangle, has the same eigenvalues.
    whitened, _ = lapack.dsygst(own, np.linalg.cholesky(others), lower=1)
    return _largest_eigenvalue(whitened, "Geometric difference") ** 0.5


def gram_diagnostics(
    gram: ArrayLike,
    *,
    reference: ArrayLike | None = None,
    targets: ArrayLike | None = None,
    qubits: int | None = None,
    ridge: float = 0.01,
) -> dict[str, float]:
    """Every figure that the given arguments allow, under its function's name."""
    figures = {
        "entry_variance": entry_variance(gram),
        "leading_eigenvalue": leading_eigenvalue(gram),
    }
    if qubits is not None:
        figures["expressivity"] = expressivity(gram, qubits)
    if targets is not None:
        figures["target_alignment"] = target_alignment(gram, targets)
    if reference is not None:
        figures["frobenius_distance"] = frobenius_distance(gram, reference)
        figures["geometric_difference"] = geometric_difference(gram, reference, ridge)
    return figures


def _square(name: str, values: ArrayLike) -> Floats:
    matrix = finite_array(name, values)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) < 2:
        raise InputError(
            f"{name} has shape {matrix.shape}; give a square matrix of two or more windows, "
            "such as kernel(X)."
        )
    return (matrix + matrix.T) / 2


def _pair(gram: ArrayLike, reference: ArrayLike) -> tuple[Floats, Floats]:
    matrix, other = _square("gram", gram), _square("reference", reference)
    if len(matrix) != len(other):
        raise InputError(
            f"gram has {len(matrix)} rows and reference has {len(other)}. Evaluate both kernels "
            "on the same windows."
        )
    return matrix, other


def _semidefinite(matrix: Floats) -> Floats:
    """Without negative eigenvalues. A factorisation shows quickly that it has none."""
    if lapack.dpotrf(matrix + _ROUNDING * np.eye(len(matrix)))[1] == 0:
        return matrix
    values, vectors = decomposed(np.linalg.eigh, matrix, "Dropping negative eigenvalues")
    return (vectors * values.clip(0)) @ vectors.T


def _largest_eigenvalue(lower: Floats, label: str) -> float:
    return float(decomposed(np.linalg.eigvalsh, lower, label)[-1])


def _off_diagonal(matrix: Floats) -> Floats:
    return matrix[np.tri(len(matrix), k=-1, dtype=bool)]


def _unit_trace(name: str, matrix: Floats) -> Floats:
    """Scaled so that the diagonal's mean is 1."""
    mean = matrix.diagonal().mean()
    if mean <= 0:
        raise InputError(
            f"The diagonal of {name} has the mean {mean:g}, but a kernel's is above 0. Give "
            "similarities, not distances."
        )
    return matrix / mean


def _norm(name: str, matrix: Floats) -> float:
    norm = float(np.linalg.norm(matrix))
    if not 0 < norm < np.inf:
        raise InputError(f"{name} has the norm {norm:g}. Give values near 1 in size, not all 0.")
    return norm
