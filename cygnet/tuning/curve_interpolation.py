"""Read a response curve between its knots.

The axis of the curve is re-freshes per session, and not ε. A budget that the policy does not spend
gains nothing more, and a throttled policy gains what it would at a smaller budget.
"""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from cygnet.analysis.reports.curve import CurveKnot, ResponseCurve
from cygnet.stats.estimates import ALPHA, Lift
from sim.arrays import Floats

_SATURATION_SHARE = 0.95  # A knot that spends this share of the maximum is not limited by its ε.


class CurveInterpolator:
    """Interpolates the quantities of `curve` as functions of the re-freshes per session."""

    def __init__(self, curve: ResponseCurve) -> None:
        first, *inner_knots, last = curve.knots
        self._max_refreshes = last.refreshes_per_session
        self._knots = [first]
        for knot in inner_knots:
            previous = self._knots[-1].refreshes_per_session
            if previous < knot.refreshes_per_session < _SATURATION_SHARE * self._max_refreshes:
                self._knots.append(knot)
        # These knots spend their whole budget, if there are any.
        self._budget_bound_knots = self._knots[1:] or [curve.knots[1]]
        if self._max_refreshes > 0:
            self._knots.append(last)
        self._refreshes = np.array([knot.refreshes_per_session for knot in self._knots])

    def compute_refresh_demand(self, epsilons: Floats) -> Floats:
        """Return the re-freshes per session that the policy requests at each of `epsilons`."""
        knots = self._budget_bound_knots
        refreshes_per_epsilon = np.interp(
            epsilons,
            [knot.epsilon for knot in knots],
            [knot.refreshes_per_session / knot.epsilon for knot in knots],
        )
        demand = np.minimum(epsilons * refreshes_per_epsilon, self._max_refreshes)
        return np.where(epsilons < 1, demand, self._max_refreshes)

    def interpolate_linearly(
        self, get_value: Callable[[CurveKnot], float | None], refreshes: Floats
    ) -> Floats:
        """Return a knot's quantity at each of `refreshes`. A missing value counts as 0."""
        values = [get_value(knot) or 0.0 for knot in self._knots]
        return np.asarray(np.interp(refreshes, self._refreshes, values))

    def find_missing_lift(self, metric: str) -> Lift | None:
        """Return a knot's lift in `metric` that has no value, or None if all have one."""
        lifts = (knot.lifts[metric] for knot in self._knots)
        return next((lift for lift in lifts if lift.value is None), None)

    def interpolate_log_lift(self, metric: str, refreshes: Floats) -> Floats:
        """Return log(1 + lift) at each of `refreshes`, from a shape-preserving cubic.

        The gain rises linearly at first, and then about logarithmically. The cubic's axis does too.
        """
        log_lifts = np.log1p([knot.lifts[metric].value or 0.0 for knot in self._knots])
        if len(self._knots) == 1:
            return np.full(refreshes.shape, log_lifts[0])
        scale = self._refreshes[1]
        interpolate = PchipInterpolator(np.log1p(self._refreshes / scale), log_lifts)
        return np.asarray(interpolate(np.log1p(refreshes.clip(0, self._max_refreshes) / scale)))

    def compute_degrees_of_freedom(self, metric: str) -> float:
        """Return the degrees of freedom of the last knot's interval, from its half-width."""
        lift = self._knots[-1].lifts[metric]
        if not lift.error or lift.value is None or lift.high is None:
            return np.inf
        critical_value = (np.log1p(lift.high) - np.log1p(lift.value)) / lift.error
        return float(special.stdtridf(1 - ALPHA / 2, critical_value))
