"""From a network's raw output to log-odds that mean the same in every model."""

from pydantic import Field

from eventface.core.settings import Frozen

PROMISING_LOG_ODDS = 0.5
"""What a candidate needs to be verified again, at its new box."""
UNSURE = (2.0, 7.5)
"""Between these log-odds, a network looks at the mirror image too, and takes the mean."""


class Calibration(Frozen):
    """Platt scaling, fitted on held-out data. Log-odds are positive where a face is likelier."""

    slope: float = Field(gt=0, le=1e3)
    intercept: float = Field(ge=-1e4, le=1e4)

    def __call__(self, logit: float) -> float:
        return logit * self.slope + self.intercept

    def logit_for(self, log_odds: float) -> float:
        return (log_odds - self.intercept) / self.slope
