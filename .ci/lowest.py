"""Prints what the tests need, with each dependency in pyproject.toml at its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["cluster"]:
    bound = re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
    if bound is None:
        raise SystemExit(f"{requirement!r} has no lower bound. Write it as NAME>=VERSION.")
    print(f"{bound[1]}=={bound[2]}")
print(
    *(tool for tool in project["optional-dependencies"]["dev"] if "qkforecast" not in tool),
    sep="\n",
)
