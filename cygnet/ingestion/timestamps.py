"""Parse timestamps to local time, as seconds since 1970-01-01 00:00 in one time zone."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from cygnet.ingestion.cells import (
    SCIENTIFIC_NOTATION_PATTERN,
    CellError,
    is_dictionary_encoded,
    is_text,
    match_pattern,
    parse_distinct_values,
    raise_if_any,
)
from scenarios.errors import InputError
from scenarios.messages import Parameter
from sim.arrays import Floats

_ISO_FORMAT = "ISO8601"
_COMPACT_FORMATS = ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
_NUMBER_PATTERN = r"[\d.]+([.,]\d+)?(?i:e\+\d+)?"
_UTC_OFFSET_PATTERN = r":\d\d(\.\d+)? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$"
_TIME_OF_DAY_PATTERN = r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?([AaPp][Mm])?"
_FORMAT_HINT = t"Write it as 2027-04-03 18:30, or give its format with {Parameter('time_format')}"


class TimestampParser:
    """Parses timestamps to local seconds in `timezone`.

    An epoch time, or a time with a UTC offset, is converted to `timezone`. Any other time is taken
    to be local already.
    """

    def __init__(self, timezone: str, time_format: str | None) -> None:
        try:
            self._zone = ZoneInfo(timezone)
        except KeyError, ValueError, OSError:
            raise InputError(
                f"'{timezone}' is unknown. Use a name such as Asia/Shanghai.", parameter="timezone"
            ) from None
        self._declared_format = time_format
        self._inferred_format = ""

    def parse_column(
        self, cells: pa.Array, iter_all_times: Callable[[], Iterable[pa.Array]]
    ) -> Floats:
        """Parse one batch of times.

        `iter_all_times` yields the times of the whole file. They are read only to tell the day from
        the month in a date such as 03/04/2027.
        """
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("s"))
        if pa.types.is_timestamp(cells.type):
            return self._convert_to_local_seconds(cells)
        if self._declared_format:
            return self._parse_with_format(cells.cast(pa.string()), self._declared_format)
        if not is_text(cells) or re.fullmatch(_NUMBER_PATTERN, cells[0].as_py()):
            with suppress(pa.ArrowException):
                return self._parse_numeric_times(cells)
        cells = cells.cast(pa.string())
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return self._convert_to_local_seconds(cells.cast(pa.timestamp("ns", zone)))
        first_text = cells[0].as_py()
        if re.match(r"\d{4}\D", first_text):
            with suppress(CellError):
                return self._parse_with_format(cells, _ISO_FORMAT)
        if not self._inferred_format:
            self._inferred_format = _infer_format(first_text, iter_all_times)
        return self._parse_with_format(cells, self._inferred_format)

    def parse_timestamp(self, text: str, parameter: str) -> float:
        """Parse the ISO time that was given for the keyword `parameter`."""
        try:
            return float(self._parse_with_format(pa.array([text]), _ISO_FORMAT)[0])
        except CellError:
            raise InputError(
                f"expected a time such as 2027-04-03 or 2027-04-03T18:30, got '{text}'.", parameter
            ) from None

    def _parse_numeric_times(self, cells: pa.Array) -> Floats:
        """Parse compact dates such as 20270403, or else epoch times in any unit."""
        if is_text(cells):
            if pc.any(pc.match_substring(cells, "E+")).as_py():
                raise_if_any(
                    match_pattern(cells, SCIENTIFIC_NOTATION_PATTERN),
                    "was rounded by a spreadsheet. Export the column as text",
                )
            cells = pc.replace_substring(cells, ",", ".")
        values = np.asarray(cells.cast(pa.float64(), safe=False))
        for time_format in _COMPACT_FORMATS:
            # Each field after the year has two digits, and two characters in the format.
            year_scale = 10.0 ** len(time_format.removeprefix("%Y"))
            if ((values > 1970 * year_scale) & (values < 2100 * year_scale)).all():
                with suppress(CellError):
                    texts = pa.array(values.astype(int)).cast(pa.string())
                    return self._parse_with_format(texts, time_format)
        # From 1973 to 2096, the magnitude determines the unit: s, ms, us or ns.
        seconds = values / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], values)
        is_in_range = (seconds > 1e8) & (seconds < 4e9)
        raise_if_any(~is_in_range, t"is not an epoch time from 1973 to 2096. {_FORMAT_HINT}")
        times = pa.array((seconds * 1e6).round().astype(int), pa.timestamp("us", "UTC"))
        return self._convert_to_local_seconds(times)

    def _parse_with_format(self, cells: pa.Array, time_format: str) -> Floats:
        encoded = cells.dictionary_encode()
        texts = encoded.dictionary
        has_offset = match_pattern(texts, _UTC_OFFSET_PATTERN) | ("%z" in time_format)
        if time_format == _ISO_FORMAT:
            texts = pc.replace_substring_regex(texts, " ?(UTC|GMT)$", "Z")
        try:
            times = _parse_as_utc(texts, time_format)
        except (ValueError, re.error) as error:
            raise InputError(
                f"{error}. Use a format such as '%d/%m/%Y %H:%M'.", parameter="time_format"
            ) from None
        raise_if_any(
            np.asarray(times.isna())[encoded.indices],
            t"is not a time in the column's format. {_FORMAT_HINT}",
        )
        converted_s = self._convert_to_local_seconds(pa.array(times))
        naive_s = self._convert_to_local_seconds(pa.array(times.tz_localize(None)))
        return np.asarray(np.where(has_offset, converted_s, naive_s)[encoded.indices])

    def _convert_to_local_seconds(self, times: pa.Array) -> Floats:
        index = pd.DatetimeIndex(times.to_pandas())
        if index.tz is not None:
            index = index.tz_convert(self._zone).tz_localize(None)
        return np.asarray(index.as_unit("us").to_numpy().astype(np.int64) / 1e6)


def is_time_of_day(cells: pa.Array) -> bool:
    """Return whether most of the cells are times without a date, such as 18:30."""
    if pa.types.is_time(cells.type):
        return True
    return is_text(cells) and float(match_pattern(cells, f"^{_TIME_OF_DAY_PATTERN}$").mean()) > 0.5


def parse_times_of_day(cells: pa.Array) -> Floats:
    """Return the seconds since midnight."""
    if not is_dictionary_encoded(cells):
        cells = cells.cast(pa.string())
    return parse_distinct_values(cells, _parse_time_of_day)


def _parse_time_of_day(text: str) -> float:
    match = re.fullmatch(_TIME_OF_DAY_PATTERN, text)
    if not match:
        raise InputError("is not a time of day. Write it as 18:30")
    hours = int(match[1])
    if meridiem := match[4]:
        hours = hours % 12 + (12 if meridiem.upper() == "PM" else 0)
    return 3_600 * hours + 60 * int(match[2]) + float(match[3] or 0)


def _parse_as_utc(texts: pa.Array, time_format: str) -> pd.DatetimeIndex:
    """Return NaT for each text that does not match `time_format`."""
    times = pd.to_datetime(texts.to_pandas(), format=time_format, utc=True, errors="coerce")
    return pd.DatetimeIndex(times)


def _infer_format(first_text: str, iter_all_times: Callable[[], Iterable[pa.Array]]) -> str:
    """Return the format of `first_text`, with the day and month in the order that fits the file."""
    # pandas guesses a 12-hour format only if the hour is the same on a 24-hour clock.
    first_text = re.sub(r"(?i)\d{1,2}(:[\d:]+ ?)[AP]M$", r"01\1AM", first_text)
    day_first_choices = (False,) if re.match(r"\d{4}", first_text) else (False, True)
    with warnings.catch_warnings(action="ignore"):  # pandas warns if `dayfirst` does not fit.
        candidate_formats = {
            guess_datetime_format(first_text, choice) for choice in day_first_choices
        }
    candidates = sorted(filter(None, candidate_formats))
    if not candidates:
        raise CellError(0, t"is not a time. {_FORMAT_HINT}")
    for cells in iter_all_times():
        valid_formats = [
            candidate
            for candidate in candidates
            if _parse_as_utc(cells.unique(), candidate).notna().all()
        ]
        if len(valid_formats) < 2:
            return (valid_formats or candidates)[0]
    raise CellError(
        0,
        t"could have the day or the month first. "
        t"Set {Parameter('time_format')} to '{candidates[0]}' or '{candidates[1]}'",
    )
