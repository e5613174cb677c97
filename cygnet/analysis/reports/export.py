"""The report of an export."""

from pathlib import Path

from pydantic import Field

from cygnet.analysis.notices import Notice
from cygnet.analysis.reports.sweep import SweepPoint
from cygnet.stats.estimates import ResultModel


class ExportReport(ResultModel):
    """The location of an exported bundle, and how its policy performs in simulation.

    Attributes:
        path: The bundle's directory.
        threshold: The fixed re-fresh threshold, for a phone that gets none from a gateway.
        simulated: A full rollout of the exported policy, in the first replicate.
        warnings: `notices` as text.
        notices: The warnings, as codes with values.
    """

    path: Path
    threshold: float
    simulated: SweepPoint
    warnings: list[str] = Field(default_factory=list)
    notices: list[Notice] = Field(default_factory=list)
