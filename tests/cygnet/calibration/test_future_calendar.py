"""Reading the calendar of upcoming scenes."""

import pandas as pd
import pytest

from cygnet.calibration.future_calendar import FutureCalendar
from cygnet.display.messages import format_notices
from cygnet.ingestion.reader import ReadOptions
from scenarios.errors import InputError

CALENDAR = pd.DataFrame(
    {
        "Scene": ["Easter", "Rainy days"],
        "Start": ["2027-03-01", "2027-03-02"],
        "End": ["2027-03-02", "2027-03-02"],
        "Traffic": [None, 2.5],
        "Like": ["Brunch", None],
    }
)


def read_calendar(table):
    return FutureCalendar.read(table, ReadOptions(), ["Brunch"], [])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"End": "2027-02-01"}, "'Easter' ends before it starts"),
        ({"Like": "Brunc"}, "Did you mean 'Brunch'"),
        ({"Scene": "twice"}, "lists 'twice' twice"),
        ({"Traffic": 50_000}, "where 1 is the log's median"),
        ({"Start": "03/01/2027", "End": "03/04/2027"}, "`calendar_time_format"),
    ],
)
def test_invalid_calendar_is_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        read_calendar(CALENDAR.assign(**changes))


def test_missing_column_error_names_the_calendar_parameter():
    with pytest.raises(InputError, match="`calendar_columns"):
        read_calendar(CALENDAR.drop(columns="Scene"))


def test_reader_notices_are_attributed_to_the_calendar(tmp_path):
    path = tmp_path / "calendar.xlsx"
    with pd.ExcelWriter(path) as writer:
        CALENDAR.to_excel(writer, sheet_name="March", index=False)
        CALENDAR.to_excel(writer, sheet_name="Draft", index=False)
        writer.sheets["Draft"].sheet_state = "hidden"
    (warning,) = format_notices(read_calendar(path).notices)
    assert warning.startswith("In the calendar: ")
