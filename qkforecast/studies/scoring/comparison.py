"""What a user gave to a comparison, read and checked: the settings, the data and the models."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeVar

from qkforecast.data.series import Series
from qkforecast.data.sources import MEASURED, load_source
from qkforecast.data.system import System
from qkforecast.data.systems import SYSTEMS
from qkforecast.errors import InputError, blaming
from qkforecast.files import user_path
from qkforecast.models.catalog import find_models
from qkforecast.models.model import Model
from qkforecast.models.side import Side
from qkforecast.studies.scoring.backends import Backends, NamedBackend, chosen_defaults
from qkforecast.studies.scoring.layout import Layout
from qkforecast.studies.scoring.planner import Planner
from qkforecast.studies.scoring.spec import CompareSpec
from qkforecast.studies.study import Description

Spec = TypeVar("Spec", bound=CompareSpec)


class Comparison(Generic[Spec]):
    """The data, the models and the back ends may be objects. The spec then holds their names.

    Args:
        origin: Starts the message about a wrong key.
        base: Where relative paths start.

    Attributes:
        found: What each model's name or file stands for.
    """

    def __init__(
        self, kind: type[Spec], values: Mapping[str, Any], origin: object, base: Path = Path()
    ) -> None:
        values = dict(values)
        self.layout, self.backends = Layout(), Backends(base)
        self._used: dict[str, NamedBackend] = {}
        self._data = values.get("data", kind.model_fields["data"].default)
        if self._data is None:
            raise InputError("data is None; give a name, a path, an array or a DataFrame.")
        if not isinstance(self._data, str | PathLike):
            values["data"] = "the data"
        elif self._data not in (*SYSTEMS, *MEASURED, "-") and base != Path():
            values["data"] = base / user_path(self._data)
        if isinstance(values.get("backends"), list | tuple):
            values["backends"] = [self.backends.name_of(one) for one in values["backends"]]
        models = values.pop("models", kind.model_fields["models"].default)
        spec = kind.checked(values, origin)
        with blaming(f"{origin}, key 'models'"):
            self.found = find_models(models, base)
        self.spec = spec.model_copy(update={"models": tuple(one.label for one in self.found)})

    def source(self) -> Series | System:
        if isinstance(self._data, str | PathLike):
            return load_source(self.spec)
        if isinstance(self._data, Series | System):
            return self._data
        from qkforecast.data.reading import as_series

        return as_series(self._data, **self.spec.reading.model_dump())

    def fit_window_to(self, models: Sequence[Model]) -> None:
        """A circuit takes one length of window, so that is the default beside it."""
        for model in models:
            if self.spec.window is None and (window := model.window_with(self.spec.params)):
                self.spec = self.spec.model_copy(update={"window": window})
                self.layout.note(f"Windows have a sample for each parameter of {model.label}.")

    def backends_of(self, model: Model | None, spec: CompareSpec) -> list[NamedBackend]:
        """Where a model runs at these settings: on its own back end, or else on the study's."""
        if model is not None and model.side is not Side.QUANTUM:
            if model.own_backend is not None:
                self.backends.get(model.own_backend)  # It must not spend.
            return []
        if model is not None and model.own_backend is not None:
            return [self.backends.get(model.own_backend)]
        found = [self.backends.get(name, spec) for name in spec.backends]
        self._used |= {one.label: one for one in found}
        return found

    def description(
        self,
        title: str,
        planner: Planner | None,
        grid: Mapping[str, Sequence[Any]] | None = None,
        unused: Sequence[str] = (),
    ) -> Description:
        """The study as its run folder keeps it, once every cell is in the layout.

        Args:
            unused: Settings that none of its models has.
        """
        spec, grid, used = self.spec, dict(grid or {}), list(self._used.values())
        for key in [*spec.model_dump(exclude_defaults=True), *grid]:
            if (needs := spec.needs(key)) and not any(one.meets(needs) for one in used):
                self.layout.note(
                    f"{key!r} changes nothing here: no model runs on a back end that has it."
                )
        defaults = chosen_defaults(spec, used) | (planner.defaults() if planner else {})
        spec = spec.model_copy(update={k: v for k, v in defaults.items() if k not in grid})
        facts = planner.facts() if planner else {}
        return {
            "title": f"{title} on {facts['data']}" if facts else title,
            "settings": spec.model_dump(mode="json", exclude=set(unused)),
            "seeds": list(grid.get("seed", spec.seed_list)),
            "grid": grid,
            "model_files": {one.label: one.origin for one in self.found if one.origin},
            **facts,
            **self.backends.contents(),
            **self.layout.description(),
        }
