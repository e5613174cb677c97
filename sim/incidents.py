"""Incidents as step functions of time, so that each request gets the conditions at its time."""

import numpy as np

from scenarios.schema import Scenario
from scenarios.system import Incident
from sim.arrays import Bools, Floats
from sim.clock import DAY_S, HOUR_S


def list_incident_intervals(scenario: Scenario) -> list[tuple[float, float, Incident]]:
    """Return `(start_s, end_s, incident)` for each occurrence of each incident."""
    intervals = []
    for incident in scenario.incidents:
        for day in range(incident.start_day, scenario.days):
            if incident.daily or day == incident.start_day:
                start_s = day * DAY_S + incident.start_hour * HOUR_S
                intervals.append((start_s, start_s + incident.hours * HOUR_S, incident))
    return intervals


class IncidentSchedule:
    """The combined effect of a scenario's incidents at any time.

    Where incidents overlap, their lost GPUs are summed, and their multipliers are multiplied.

    Attributes:
        change_times_s: The sorted times at which an incident starts or ends. They divide time into
            segments with constant conditions.
    """

    def __init__(self, scenario: Scenario) -> None:
        intervals = list_incident_intervals(scenario)
        self.change_times_s = np.unique(
            [time_s for start_s, end_s, _ in intervals for time_s in (start_s, end_s)]
        )
        segment_count = len(self.change_times_s) + 1
        self._lost_gpu_counts = np.zeros(segment_count)
        self._traffic_multipliers = np.ones(segment_count)
        self._network_slowdowns = np.ones(segment_count)
        for start_s, end_s, incident in intervals:
            segments = slice(*self._find_segments(np.array([start_s, end_s])))
            self._lost_gpu_counts[segments] += incident.gpus_lost
            self._traffic_multipliers[segments] *= incident.traffic
            self._network_slowdowns[segments] *= incident.network_slowdown

    def get_lost_gpu_count(self, time_s: Floats) -> Floats:
        return self._lost_gpu_counts.take(self._find_segments(time_s))

    def get_traffic_multiplier(self, time_s: Floats) -> Floats:
        return self._traffic_multipliers.take(self._find_segments(time_s))

    def get_network_slowdown(self, time_s: Floats) -> Floats:
        return self._network_slowdowns.take(self._find_segments(time_s))

    def is_active_during(self, start_s: Floats, length_s: float) -> Bools:
        """Return whether any incident overlaps each interval of `length_s` from `start_s`."""
        segments = self._find_segments(start_s)
        is_normal = (
            (self._lost_gpu_counts == 0)
            & (self._traffic_multipliers == 1)
            & (self._network_slowdowns == 1)
        )
        spans_change = self.change_times_s.searchsorted(start_s + length_s) > segments
        return np.asarray(~is_normal[segments] | spans_change)

    def _find_segments(self, time_s: Floats) -> np.ndarray:
        return self.change_times_s.searchsorted(time_s, side="right")
