"""Many angle formulas at many rows of values."""

from collections.abc import Sequence

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

from qkforecast.arrays import Floats
from qkforecast.circuits.angles import Angle, evaluate, free_parameters
from qkforecast.errors import DomainError
from qkforecast.progress import track

# A product of n sums has 2**n terms, which soon cancel each other's digits.
_MAX_DEGREE = 3
_MAX_NAMES = 64

# The coefficient of each product of parameters.
_Terms = dict[tuple[Parameter, ...], float]


class Formulas:
    """Qiskit binds one formula at one row, which takes longer than simulating its gate.

    Most formulas, such as w x + b, are sums of products, and those are evaluated as arrays.
    """

    def __init__(
        self, formulas: Sequence[ParameterExpression], parameters: Sequence[Parameter]
    ) -> None:
        self._formulas, self._parameters = list(formulas), list(parameters)
        self._column = column = {name: index for index, name in enumerate(parameters)}
        expanded = {}
        for k, formula in enumerate(track(formulas, "Reading the angles")):
            if found := _expanded(formula):
                expanded[k] = found
        self._plain = np.array(list(expanded), dtype=int)
        self._others = [k for k in range(len(formulas)) if k not in expanded]
        self._starts = np.cumsum([0, *map(len, expanded.values())])[:-1]
        terms = [term for one in expanded.values() for term in one.items()]
        self._coefficients = np.array([coefficient for _, coefficient in terms])
        # The last column holds ones.
        self._factors = np.full(
            (max((len(names) for names, _ in terms), default=0), len(terms)), -1
        )
        for place, (names, _) in enumerate(terms):
            self._factors[: len(names), place] = [column[name] for name in names]

    def __len__(self) -> int:
        return len(self._formulas)

    def at(self, values: Floats) -> Floats:
        """(rows, formulas) from (rows, parameters), with NaN where there is no real value."""
        table = np.empty((len(values), len(self)))
        if self._plain.size:
            padded = np.column_stack([values, np.ones(len(values))])
            terms = np.tile(self._coefficients, (len(values), 1))
            with np.errstate(over="ignore", invalid="ignore"):
                for columns in self._factors:
                    terms *= padded[:, columns]
                table[:, self._plain] = np.add.reduceat(terms, self._starts, axis=1)
        for k in track(self._others, "Evaluating angles") if self._others else ():
            formula = self._formulas[k]
            names = list(formula.parameters)
            rows = values[:, [self._column[name] for name in names]].tolist()
            table[:, k] = [evaluate(formula, dict(zip(names, row, strict=True))) for row in rows]
        return table

    def angles(self, values: Floats) -> Floats:
        """As `at`, if all values are inside the formulas' domains."""
        table = self.at(values)
        if table.size and not np.isfinite(table).all():
            row, column = np.argwhere(~np.isfinite(table))[0]
            formula = self._formulas[column]
            where = ", ".join(
                f"{name} = {value:g}"
                for name, value in zip(self._parameters, values[row], strict=True)
                if name in formula.parameters
            )
            raise DomainError(
                f"In row {row}, the angle {formula} has no finite real value at {where}. "
                "Scale or shift the data into its domain, or change the angle."
            )
        return table


def _expanded(formula: ParameterExpression) -> _Terms | None:
    """Its terms, if it is a straight line in each parameter."""
    if len(formula.parameters) > _MAX_NAMES:
        return None
    try:
        terms = _terms(formula, _MAX_DEGREE)
    except (ArithmeticError, RuntimeError, TypeError, ValueError):
        return None
    return terms or {(): 0.0}


def _terms(angle: Angle, degree: int) -> _Terms:
    if not (names := free_parameters(angle)):
        return {(): number} if (number := float(angle)) else {}
    first = min(names, key=str)
    slope = angle.gradient(first)  # type: ignore[union-attr]
    if first in free_parameters(slope):
        if slope.gradient(first) != 0:
            raise ValueError("It is curved.")
        slope = slope.assign(first, 0)
    if degree == 0 and slope != 0:
        raise ValueError("It has too many factors.")
    along = {(first, *rest): number for rest, number in _terms(slope, degree - 1).items()}
    return _terms(angle.assign(first, 0), degree) | along  # type: ignore[union-attr]
