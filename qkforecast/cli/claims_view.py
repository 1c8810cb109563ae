"""A reproduction's claims on the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qkforecast.cli import output

if TYPE_CHECKING:
    from qkforecast.studies.claims import Claim


def show_claims(claims: Sequence["Claim"]) -> None:
    from qkforecast.studies.claims import HEADER, notes

    output.print_table(HEADER, [claim.cells() for claim in claims])
    output.say(f"\n{sum(claim.holds for claim in claims)} of {len(claims)} claims hold.")
    for line in notes(claims):
        output.say(f"- {line}")
