"""Counts tile by tile: the estimate that they give, and how each tile agrees with the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qkforecast.arrays import Floats, Ints
from qkforecast.backends.counts import TABLE_QUBITS, marginal_counts, outcome_counts, shots_in
from qkforecast.backends.requests import Estimate, Measurements, Overlaps, Request, for_settings

# Tiles are planned with at least half of the best one's fidelity, so a healthy one stays above.
MIN_AGREEMENT = 0.4
_STANDARD_ERRORS = 3.0
# Of two tiles that disagree, nothing says which is right.
_FEWEST_TO_JUDGE = 3
# Evenly spread circuits stand for all, up to this many Pauli means.
_MAX_MEANS = 2_000_000
# Readings that carry less signal than this cannot be corrected without dividing by nothing.
MIN_READOUT_CONTRAST = 0.05


@dataclass(frozen=True, eq=False)
class TileCounts:
    """
    Attributes:
        counts: (rows, tiles, counts), for the request's rows of parameters.
        readout: (tiles, qubits, 2) chances that each bit was misread, given 0 and given 1.
    """

    request: Request
    counts: Ints
    readout: Floats

    def estimate(self, kept: NDArray[np.bool_] | None = None) -> Estimate:
        """The answer to the request, from the tiles in the (tiles,) mask `kept`, or from all."""
        request = self.request
        if isinstance(request, Measurements) and request.bases:
            usable = None if kept is None or kept.all() else for_settings(request, kept)
            readout = for_settings(request, self.readout)
            return replace(decode(request, self.counts), readout=readout, usable=usable)
        chosen = slice(None) if kept is None else kept
        pooled = decode(request, self.counts[:, chosen])
        return replace(pooled, readout=self.readout[chosen].mean(axis=0))


def decode(request: Request, counts: Ints) -> Estimate:
    """Frequencies out of the shots that really ran, which twirling may have rounded up.

    `counts` is (rows, counts) or (rows, tiles, counts). Without bases the tiles are pooled.
    """
    outcomes, qubits = counts.shape[-1], request.batch.num_qubits
    if isinstance(request, Measurements) and request.bases:
        counts = counts.reshape(len(request.batch), -1, outcomes)[:, : len(request.bases)]
    elif counts.ndim == 3:
        counts = counts.sum(axis=1)
    shots = shots_in(counts, qubits)[..., np.newaxis]
    if isinstance(request, Overlaps):
        frequencies = outcome_counts(counts, qubits, request.outcomes) / shots
        return Estimate(request.arrange(frequencies.T), int(shots.min()))
    if request.marginals:
        return Estimate(marginal_counts(counts, qubits) / shots[..., np.newaxis], int(shots.min()))
    return Estimate(counts / shots, int(shots.min()))


class Agreement(NamedTuple):
    """
    Attributes:
        scores: For each tile, 1 less its distance from the other kept tiles over their distance
            from pure noise, with shot noise taken out. So 1 is the same and 0 is noise. NaN where
            the others measured nothing that it did, or show no signal.
        kept: The tiles to use. One is left out when its score is clearly under `MIN_AGREEMENT`.
    """

    scores: Floats
    kept: NDArray[np.bool_]


def compare_tiles(measured: Sequence[TileCounts]) -> Agreement:
    """Judge each tile by the others, over requests that ran on the same tiles.

    Tiles in different bases still share Pauli means, such as those of single qubits, so those are
    compared, after readout correction. No simulation is consulted.
    """
    kept = np.ones(measured[0].counts.shape[1], dtype=bool)
    shots = (shots_in(one.counts[0, 0], one.readout.shape[1]) for one in measured)
    if len(kept) == 1 or min(map(int, shots)) < 2:
        return Agreement(np.full(len(kept), np.nan), kept)
    tables = [_PauliSums.of(one) for one in measured]
    while True:
        sums = _Comparison(*np.sum([table.compared(kept) for table in tables], axis=0))
        margin = sums.distance - (1 - MIN_AGREEMENT) ** 2 * sums.signal
        bad = kept & (margin > _STANDARD_ERRORS * np.sqrt(sums.variance))
        # One that follows the windows more strongly than the rest is better than they are.
        bad &= sums.covariation <= np.maximum(sums.variation, 0.0)
        # So is one that follows them at all, where the rest hardly do.
        follows = sums.own_variation > _STANDARD_ERRORS * np.sqrt(sums.variance)
        bad &= ~follows | (sums.variation > MIN_AGREEMENT**2 * sums.own_variation)
        if kept.sum() < _FEWEST_TO_JUDGE or not bad.any():
            break
        # One at a time, since a bad tile also pulls on what the others are compared with.
        kept[sums.worst(np.flatnonzero(bad))] = False
    signal = np.where(sums.signal > _STANDARD_ERRORS * np.sqrt(sums.variance), sums.signal, np.nan)
    return Agreement(1 - np.sqrt(np.maximum(sums.distance, 0.0) / signal), kept)


class _Comparison(NamedTuple):
    """Weighted sums over circuits and Paulis, for each tile against the mean of the rest."""

    weight: Floats
    distance: Floats  # squared, between the tile and the rest
    signal: Floats  # the rest's squared distance from pure noise
    variance: Floats  # of `distance`, from shot noise
    covariation: Floats  # of the tile with the rest, from circuit to circuit
    variation: Floats  # of the rest
    own_variation: Floats  # of the tile

    def worst(self, tiles: Ints) -> int:
        """The one of `tiles` that is furthest from the rest.

        Two that have only each other are equally far. Then it is the one whose partner follows
        the windows more.
        """
        distances = self.distance[tiles] / self.weight[tiles]
        furthest = tiles[np.isclose(distances, distances.max(), rtol=1e-6, atol=0)]
        return int(furthest[np.argmax(self.variation[furthest])])


class _PauliSums(NamedTuple):
    """(tiles, circuits, Paulis) sums of measured means and of their variances, and how many."""

    means: Floats
    variances: Floats
    terms: Floats

    @classmethod
    def of(cls, measured: TileCounts) -> "_PauliSums":
        request, (tiles, qubits, _) = measured.request, measured.readout.shape
        axes: Ints = np.zeros((1, tiles, qubits), dtype=np.int64)
        if isinstance(request, Measurements) and request.bases:
            axes = request.tile_axes(tiles)
        if qubits > TABLE_QUBITS:  # Only the means of single qubits are known.
            names, read = axes + 3 * np.arange(qubits), _single_means
        else:
            subsets = np.arange(1, 2**qubits)[:, np.newaxis] >> np.arange(qubits) & 1
            names, read = ((axes + 1) * 4 ** np.arange(qubits)) @ subsets.T, _parities
        distinct, paulis = np.unique(names, return_inverse=True)
        counts = measured.counts.reshape(-1, len(axes), tiles, measured.counts.shape[-1])
        counts = counts[:: 1 + len(counts) * tiles * len(distinct) // _MAX_MEANS]
        means, variances = np.zeros((2, tiles, len(counts), len(distinct)))
        terms = np.zeros((tiles, 1, len(distinct)))
        for turn, tile in np.ndindex(len(axes), tiles):
            mean, variance = read(counts[:, turn, tile], measured.readout[tile])
            own = paulis[turn, tile]
            means[tile][:, own] += mean
            variances[tile][:, own] += variance
            terms[tile][:, own] += 1
        return cls(means, variances, terms)

    def compared(self, kept: NDArray[np.bool_]) -> Floats:
        """The fields of `_Comparison` as rows."""
        inside = kept[:, np.newaxis, np.newaxis]
        rest = _PauliSums(*(table[kept].sum(axis=0) - inside * table for table in self))
        (own, own_noise), (other, other_noise) = self._averages(), rest._averages()
        # A Pauli counts by how well the rest know it, so that one bad partner cannot decide.
        weight = np.broadcast_to(self.terms * rest.terms, own.shape)
        gap, noise = (own - other) ** 2, own_noise + other_noise
        change = other - other.mean(axis=1, keepdims=True)
        # The Paulis of a circuit share its shots, so their errors are added as if they coincided.
        error = (weight * np.sqrt(2 * noise**2 + 4 * noise * np.maximum(gap - noise, 0))).sum(2)

        def total(values: Floats | float) -> Floats:
            return (weight * values).sum(axis=(1, 2))

        return np.array(
            _Comparison(
                weight=total(1.0),
                distance=total(gap - noise),
                signal=total(other**2 - other_noise),
                variance=(error**2).sum(axis=1),
                covariation=total(own * change),
                variation=total(change**2 - other_noise),
                own_variation=total((own - own.mean(axis=1, keepdims=True)) ** 2 - own_noise),
            )
        )

    def _averages(self) -> tuple[Floats, Floats]:
        terms = np.maximum(self.terms, 1)
        return self.means / terms, np.maximum(self.variances, 0.0) / terms**2


def _parities(counts: Ints, readout: Floats) -> tuple[Floats, Floats]:
    """The corrected mean parity of each set of one bit or more, and its variance."""
    shots = counts.sum(axis=1, keepdims=True)
    mean = square = counts / shots
    for qubit, (up, down) in enumerate(readout):
        contrast = max(1 - up - down, MIN_READOUT_CONTRAST)
        values = np.array([[1.0, 1.0], (np.array([1.0, -1.0]) + up - down) / contrast])
        mean = values @ mean.reshape(len(counts), -1, 2, 2**qubit)
        square = values**2 @ square.reshape(len(counts), -1, 2, 2**qubit)
    mean, square = mean.reshape(counts.shape)[:, 1:], square.reshape(counts.shape)[:, 1:]
    return mean, (square - mean**2) / (shots - 1)


def _single_means(counts: Ints, readout: Floats) -> tuple[Floats, Floats]:
    """As `_parities`, for each bit alone."""
    own = marginal_counts(counts, len(readout))
    means, variances = zip(
        *(_parities(own[:, k], readout[[k]]) for k in range(len(readout))), strict=True
    )
    return np.hstack(means), np.hstack(variances)
