"""Exact binomial counts, where every entry has a chance of its own.

NumPy's sampler sets itself up again for each new chance, which takes most of its time. Here a
count is the binomial quantile of a normal score. A series in the score settles nearly every one,
and the distribution function settles those that fall within its error of a whole number.
"""

import numpy as np
from scipy.special import betainc, ndtr

from qkforecast.arrays import Floats

# Below this the series says too little, and NumPy's sampler is quick.
LEAST_VARIANCE = 2.0


def binomial(generator: np.random.Generator, trials: Floats, chances: Floats) -> Floats:
    """A count for each entry of two flat arrays of one length."""
    variances = trials * chances * (1 - chances)
    narrow = (variances < LEAST_VARIANCE).nonzero()[0]
    if len(narrow) == len(chances):
        return generator.binomial(trials.astype(np.int64), chances).astype(float)
    scores = generator.standard_normal(len(chances))
    variances[narrow] = 1e6  # Any that leaves no doubt to settle, since they are replaced.
    counts = quantiles(scores, trials, chances, variances)
    if len(narrow):
        counts[narrow] = generator.binomial(trials[narrow].astype(np.int64), chances[narrow])
    return counts


def quantiles(scores: Floats, trials: Floats, chances: Floats, variances: Floats) -> Floats:
    """The least counts whose distribution function reaches that of the normal `scores`."""
    # The Cornish-Fisher series, with the corrections for a lattice, to the order 1/√variance.
    squares, spreads = scores * scores, np.sqrt(variances)
    both = chances - chances * chances
    last = (both * (14 - 2 * squares) - squares - 2) / (72 * spreads)
    near = (spreads + last) * scores + chances * (trials + (1 - squares) / 3) + (squares + 2) / 6
    error = (squares * squares + 3) / (100 * variances)
    counts, most = np.floor(near - error), np.floor(near + error)
    unsure = (counts < most).nonzero()[0]
    counts[unsure], most[unsure] = counts[unsure].clip(0), np.minimum(most[unsure], trials[unsure])
    while len(unsure := unsure[counts[unsure] < most[unsure]]):
        count = counts[unsure]
        beyond = betainc(count + 1, trials[unsure] - count, chances[unsure])
        unsure = unsure[beyond > ndtr(-scores[unsure])]
        counts[unsure] += 1
    return counts.clip(0, trials, out=counts)
