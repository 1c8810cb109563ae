"""scikit-learn's own checks of an estimator, on each of ours."""

import inspect
import pkgutil
from importlib import import_module

import pytest
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from qkforecast import (
    AutoForecaster,
    FidelityKernel,
    Forecaster,
    JointAeRot,
    KernelForecaster,
    ProjectedKernel,
    RecencyKernel,
    models,
)
from qkforecast.models.baselines import (
    LinearChanges,
    LinearForecaster,
    NextGenerationReservoir,
    Persistence,
)
from qkforecast.models.echo_state import EchoStateNetwork
from qkforecast.models.external import ExternalRegressor
from qkforecast.models.quantum_reservoir import QuantumReservoir
from qkforecast.models.series import SeriesForecaster

# The checks' rows have any length and no order in time, which `AeRot` and a low decay do not suit.
JOINT, SCALES = JointAeRot(2.0, decay=1.0), {"feature_map__scale": [2.0, 8.0]}
ESTIMATORS = {
    "rbf": KernelForecaster(RBF()),
    "landmarks": KernelForecaster(RBF(), landmarks=60, grid={"length_scale": [1.0, 5.0]}),
    "averaged": KernelForecaster(RecencyKernel(decay=1), grid={"gamma": [0.1, 1.0]}, average=2),
    "exact": KernelForecaster(FidelityKernel(JointAeRot())),
    "shots": KernelForecaster(FidelityKernel(JOINT, "shots"), grid={}),
    "projected": KernelForecaster(ProjectedKernel(JOINT), grid=SCALES),
    "auto": AutoForecaster(("persistence", "linear", "rbf")),
    "persistence": Persistence(),
    "linear": LinearForecaster(),
    "linear_changes": LinearChanges(),
    "ngrc": NextGenerationReservoir(),
    "esn": EchoStateNetwork(20),
    "qrc": QuantumReservoir(qubits=2, scale=0.2),
    "series": SeriesForecaster("drift", horizons=[1]),
    "external": ExternalRegressor(Ridge()),
}
DRAWN = "Shots are drawn for a whole request, so other rows beside a window give it other draws."
EXPECTED_FAILURES = {
    "shots": {
        "check_methods_sample_order_invariance": DRAWN,
        "check_methods_subset_invariance": DRAWN,
    }
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_passes_the_checks(name):
    estimator, expected = ESTIMATORS[name], EXPECTED_FAILURES.get(name, {})
    results = check_estimator(estimator, expected_failed_checks=expected, on_skip=None)
    assert {one["check_name"] for one in results if one["status"] == "xfail"} == set(expected)
    assert sum(one["status"] == "passed" for one in results) > 40
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_every_forecaster_is_checked():
    names = (f"{models.__name__}.{one.name}" for one in pkgutil.iter_modules(models.__path__))
    found = {
        kind
        for module in map(import_module, names)
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, Forecaster) and not inspect.isabstract(kind)
    }
    assert found - {Forecaster} == set(map(type, ESTIMATORS.values()))
