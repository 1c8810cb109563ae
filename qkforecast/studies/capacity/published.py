"""The figures of "An architectural capacity ceiling, not a barren plateau"."""

DEAD_FRACTION = {1: 0.867, 3: 0.600, 5: 0.373}
LIVE_VARIANCE = {1: 6.5887e-2, 3: 1.6033e-2, 5: 7.3264e-3}
HAAR_VARIANCE = 2.0**-8

OPTIMIZER_LOSS = {
    "finite-difference": 10194.0,
    "parameter-shift": 9512.0,
    "layer-wise": 11044.0,
    "spsa": 3115.0,
}
# SPSA runs for 2,000 steps, and is compared with the others at this one.
SPSA_STEP = 200
SPSA_FINAL_LOSS = 1273.0
EVALUATIONS = {"finite-difference": 9200, "parameter-shift": 36200, "layer-wise": 9600, "spsa": 425}

RANK = dict(enumerate((5, 15, 25, 32.7, 33, 33, 33, 33), 1))
PARTICIPATION_RATIO = dict(enumerate((1.995, 3.459, 6.201, 6.803, 7.680, 8.217, 8.779, 9.217), 1))

F_MAX = 2.5 / 3
BANDWIDTH = (3.65, 4.32, 15.61)
ENERGY_ABOVE = (0.36, 0.54, 0.85)

DEPTH_LOSS = {1: 10358.0, 2: 3870.0, 3: 1957.0, 5: 1080.0, 8: 1130.0}
DEPTH_STDERR = {1: 2131.0, 2: 1581.0, 3: 566.0, 5: 86.0, 8: 52.0}
STALLED_LOSS = 1e3
