"""Each qubit's chances under a device's noise, from light cones of the native circuit."""

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.backends.requests import Measurements
from qkforecast.devices.compiler import compile_tiles
from qkforecast.devices.native import Role
from qkforecast.devices.noise import Noise
from qkforecast.devices.noisy_steps import channel_circuit, readout_effects
from qkforecast.devices.steps import Part
from qkforecast.devices.tiles import tile_lines
from qkforecast.errors import TooCostlyError
from qkforecast.progress import track, track_blocks
from qkforecast.simulation.cones import MAX_CONE_QUBITS, light_cones, reduced_states
from qkforecast.simulation.ideal import require_time
from qkforecast.wording import memory_text

_BLOCK_ROWS = 500


def marginal_probabilities(noise: Noise, request: Measurements, tiles: int | str = 1) -> Floats:
    """The answer to `request`, with each setting on its own tile."""
    require_narrow_cones(noise, request, tiles)
    table = np.empty((len(request.batch), *request.axes.shape, 2))
    for rows in track_blocks(len(table), _BLOCK_ROWS):
        compiled = _compiled(noise, request, tiles, rows)
        for setting, axes in enumerate(track(request.axes, "Measuring settings")):
            for part in compiled[setting % len(compiled)]:
                angles = part.angles_in(np.arange(len(part.rows)), axes[np.newaxis])
                circuit, excited = channel_circuit(part, noise), noise.excited(part.line)
                states = reduced_states(circuit, angles, excited)[:, :, np.newaxis]
                chances = np.vecdot(readout_effects(part.line, noise), states)
                table[rows.start + part.rows, setting] = chances[:, part.readout_places]
    return np.clip(table, 0.0, 1.0, out=table)


def require_narrow_cones(noise: Noise, request: Measurements, tiles: int | str = 1) -> None:
    """Refuse marginals that would take too much memory or time, judged by the first circuit."""
    part = _compiled(noise, request, tiles, slice(1))[0][0]
    cones = light_cones(channel_circuit(part, noise), len(part.line))
    if cones.width > MAX_CONE_QUBITS:
        remedy = "Use fewer layers, or gates between neighbours"
        if noise.zz_hz:
            remedy = "Crosstalk widens a cone at every gate, so try noise without it"
        elif noise.has_couplings:
            remedy = "The source 'coupling' widens a cone at every gate, so give it a strength of 0"
        raise TooCostlyError(
            f"This circuit of {request.batch.num_qubits} qubits cannot be simulated under noise. "
            f"A qubit's light cone holds {cones.width} qubits at once, which takes "
            f"{memory_text(8 * 4**cones.width)}; the limit is {MAX_CONE_QUBITS}. {remedy}, or use "
            "the exact or shots back end."
        )
    require_time(cones.seconds * len(request.batch) * len(request.bases), request.batch)


def _compiled(
    noise: Noise, request: Measurements, tiles: int | str, rows: slice
) -> list[list[Part]]:
    batch, device = request.batch, noise.device
    lines = tile_lines(device, batch, tiles, pairs=False)[: len(request.bases)]
    return compile_tiles(batch[rows], device, lines, Role.WHOLE, request.folds, in_bases=True)
