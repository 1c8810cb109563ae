"""The catalog as `qkforecast models` shows it."""

from typing import Any

from qkforecast.models.catalog import CATALOG, find_model
from qkforecast.qpinn.model import QPINN
from qkforecast.report.base import Report
from qkforecast.report.sections import Section, Table
from qkforecast.wording import short_name


class ModelList(Report):
    title = "Built-in models"

    def sections(self) -> list[Section]:
        rows = [
            [row["name"], row["side"], row["summary"], ", ".join(row["tuned"])]
            for row in self.to_dict()["models"]
        ]
        own = (
            "A model may also be a .qpy or .qasm file, or FILE.py:NAME for a circuit, a feature "
            "map, a kernel or a scikit-learn regressor. --params NAME=VALUE fixes a setting."
        )
        return [Section("", [Table(["name", "side", "what it is", "tunes"], rows, labels=4), own])]

    def to_dict(self) -> dict[str, Any]:
        return {"models": [_described(name) for name in CATALOG]}


def _described(name: str) -> dict[str, Any]:
    found, row = find_model(name), {"name": name, "summary": CATALOG[name].summary}
    if isinstance(found.value, QPINN):
        return row | {"side": "quantum", "tuned": [], "settings": []}
    model = found.model()
    tuned = [
        key for key in map(short_name, model.estimator.search_grid()) if model.has_setting(key)
    ]
    return row | {"side": str(model.side), "tuned": tuned, "settings": model.setting_names}
