"""A reproduction's claims on the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qkforecast.cli import output

if TYPE_CHECKING:
    from qkforecast.studies.claims import Claim


def show_claims(claims: Sequence["Claim"]) -> None:
    from qkforecast.studies.claims import HEADER, notes

    output.print_table(HEADER, [claim.cells() for claim in claims])
    judged = [claim.holds for claim in claims if claim.holds is not None]
    rest = len(claims) - len(judged)
    left_open = f" Too few seeds ran to judge {rest} more." if rest else ""
    output.say(f"\n{sum(judged)} of {len(judged)} claims hold.{left_open}")
    # The report states every note; here only those of the claims in doubt are worth a line.
    for line in notes(claim for claim in claims if not claim.holds):
        output.paragraph(line, "- ")
