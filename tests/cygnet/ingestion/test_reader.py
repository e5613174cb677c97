"""All supported formats give the same values, and an invalid file is rejected with its cause."""

import gzip
import io
import pickle
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cygnet import InputError
from cygnet.analysis.notices import create_notice
from cygnet.analysis.notices.logs import LogNotice
from cygnet.display.flags import render_with_flags
from cygnet.ingestion import text as text_tables
from cygnet.ingestion.reader import (
    MissingColumnError,
    ReadOptions,
    is_log,
    list_distinct_values,
    read_table,
)

CLEAN_CSV = """\
user,arm,scene,time,click
007,NA,春节,2027-04-03T10:00:00,1
7,null,Café,2027-04-25T23:30:00,0
"""
EXPECTED_COLUMNS = {
    "user": ["007", "7"],
    "arm": ["NA", "null"],
    "scene": ["春节", "Café"],
    "time": [1_806_746_400.0, 1_808_695_800.0],
    "clicks": [1, 0],
}
SMALL_LOG = {"user": ["x", "y"], "arm": ["a", "b"], "clicks": [1, 0]}
COMMENT_COLUMN_ORDERS = [
    ("comment", "user", "arm", "click"),
    ("user", "comment", "arm", "click"),
    ("user", "arm", "click", "comment"),
]


def replace_times(first_time, second_time):
    text = CLEAN_CSV.replace("2027-04-03T10:00:00", first_time)
    return text.replace("2027-04-25T23:30:00", second_time)


def build_commented_csv(comment_by_row, headers=COMMENT_COLUMN_ORDERS[-1], newline="\n"):
    """Return 2,000 rows of CSV. The comments are inserted without any quoting."""
    lines = [",".join(headers)]
    for index in range(2000):
        row = {
            "user": f"u{index}",
            "arm": "ab"[index % 2],
            "click": str(index % 2),
            "comment": comment_by_row.get(index, "ok"),
        }
        lines.append(",".join(row[header] for header in headers))
    return newline.join(lines) + newline


def build_workbook(hidden_titles=(), **columns_by_title):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for title, columns in columns_by_title.items():
            pd.DataFrame(columns).to_excel(writer, sheet_name=title, index=False)
            writer.sheets[title].sheet_state = "hidden" if title in hidden_titles else "visible"
    return buffer.getvalue()


@pytest.fixture
def read_file(tmp_path):
    """Return a function that writes `content`, unless it is None, and reads the file."""

    def write_and_read(content, file_name="log.csv", **options):
        path = tmp_path / file_name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        optional_columns = ["user", "scene", "time", "impressions"]
        return read_table(path, ["arm", "clicks"], optional_columns, ReadOptions(**options))

    return write_and_read


@pytest.fixture
def read_columns(read_file):
    """Return `read_file` with only its rows, as lists by column."""
    return lambda *arguments, **options: read_file(*arguments, **options).rows.to_dict("list")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        CLEAN_CSV.replace(",", ";").replace(";1\n", ";1,0\n"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", " , "),
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("user,arm,scene,time,click", " User ID,ARM,Scene ,Timestamp,Is Click"),
        CLEAN_CSV.replace("\n", "\n\n,,,,\n"),
        "Clicks, by user\nMade on 3 May\n\n" + CLEAN_CSV,
        "sep=;\n" + CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
        CLEAN_CSV.replace("\n", ",\n"),
        CLEAN_CSV.replace("é", "e\u0301").rstrip(),
        replace_times("1806746400", "1808695800"),
        replace_times("1806746400000", "1808695800000"),
        replace_times("2027-04-03 10:00", "2027-04-25 23:30:00.000"),
        replace_times("2027-04-03T18:00:00+08:00", "2027-04-25T23:30:00Z"),
        replace_times("2027-04-03 10:00:00 UTC", "2027-04-25 23:30:00 UTC"),
        replace_times("03/04/2027 10:00", "25/04/2027 23:30"),
        replace_times("4/3/2027 10:00", "4/25/2027 23:30"),
        replace_times("202704031000", "202704252330"),
        replace_times("20270403100000", "20270425233000"),
        replace_times("4/3/2027 10:00 AM", "4/25/2027 11:30 PM"),
        replace_times("2027/04/03 10:00", "2027/04/25 23:30"),
    ],
)
def test_csv_dialects_give_the_same_values(text, read_file):
    result = read_file(text)
    assert result.rows.to_dict("list") == EXPECTED_COLUMNS
    assert result.notices == []


def test_gzip_parquet_and_xlsx_give_the_same_values(read_columns, tmp_path):
    frame = pd.DataFrame(EXPECTED_COLUMNS)
    frame["time"] = pd.to_datetime(frame.time, unit="s")
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_excel(tmp_path / "log.xlsx", index=False, startrow=2)
    compressed = gzip.compress(CLEAN_CSV.encode())
    assert read_columns(compressed, "log.csv.gz") == EXPECTED_COLUMNS
    assert read_columns(compressed, "LOG.CSV.GZ") == EXPECTED_COLUMNS
    assert read_columns(CLEAN_CSV, "part-0") == EXPECTED_COLUMNS
    assert read_columns(None, "log.parquet") == EXPECTED_COLUMNS
    assert read_columns(None, "log.xlsx") == EXPECTED_COLUMNS


def test_timezone_shifts_epoch_times_but_not_naive_times(read_columns):
    shifted_times_s = [time_s + 8 * 3600 for time_s in EXPECTED_COLUMNS["time"]]
    epoch_csv = replace_times("1806746400", "1808695800")
    assert read_columns(epoch_csv, timezone="Asia/Shanghai")["time"] == shifted_times_s
    assert read_columns(CLEAN_CSV, timezone="Asia/Shanghai") == EXPECTED_COLUMNS


def test_twelve_hour_format_is_inferred_from_a_pm_time(read_columns):
    text = replace_times("4/25/2027 9:05 PM", "4/26/2027 12:05 AM")
    assert np.diff(read_columns(text)["time"]) == 3 * 3600


def test_gmt_suffix_is_converted_to_the_timezone(read_columns):
    text = replace_times("2027-04-03 09:00:00 GMT", "2027-04-25 22:30:00 GMT")
    assert read_columns(text, timezone="Europe/London") == EXPECTED_COLUMNS


def test_ambiguous_date_requires_a_time_format(read_columns):
    text = replace_times("03/04/2027", "04/04/2027")
    message = r"row 2.*day or the month first.*`time_format` to '%d/%m/%Y'"
    with pytest.raises(InputError, match=message):
        read_columns(text)
    assert np.diff(read_columns(text, time_format="%d/%m/%Y")["time"]) == 86_400


@pytest.mark.parametrize(
    ("delimiter", "cell"), [(",", '"1,200"'), (";", "1.200"), ("\t", "1 200"), (";", "1.200,00")]
)
def test_thousands_separators_are_parsed(delimiter, cell, read_columns):
    text = delimiter.join(["arm", "clicks", "impressions\na", "3", cell])
    assert read_columns(text)["impressions"] == [1200]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN_CSV.replace(",0\n", ",\n"), "row 3, column 'click': the cell is empty"),
        (
            "Title\n" + CLEAN_CSV.replace("\n7", "\n\n7").replace(",0\n", ",x\n"),
            "row 5.*not a number",
        ),
        (CLEAN_CSV.replace(",0\n", ",2\n"), "row 3.*more clicks than.*`impressions`"),
        ("arm,clicks,impressions\na,1,2\na,3,2", "row 3, column 'clicks': '3' is more clicks"),
        (CLEAN_CSV.replace(",0\n", ",-1\n"), "row 3.*whole number"),
        (CLEAN_CSV.replace(",0\n", ",0.5\n"), "row 3.*whole number"),
        (CLEAN_CSV.replace("\n7", "\n"), "row 3, column 'user'"),
        (CLEAN_CSV.replace("\n7", "\n1.23457E+15"), "spreadsheet has rounded"),
        (replace_times("1.80675E+12", "1.8087E+12"), "rounded by a spreadsheet"),
        (replace_times("1", "2"), "not an epoch time"),
        (replace_times("2027-04-03", "soon"), "row 3.*'soon' is not a time"),
        (CLEAN_CSV + "the end\n", "1 cells where the header has 5"),
        (CLEAN_CSV.replace("scene", "arm"), "two columns named 'arm'"),
        (CLEAN_CSV.splitlines()[0], "no rows"),
        (CLEAN_CSV.splitlines()[0] + "\n", "no rows"),
        (CLEAN_CSV.splitlines()[0] + "\r\n\r\n", "no rows"),
        ("", "is empty"),
        (CLEAN_CSV.encode("utf-16"), "not UTF-8"),
        (None, "no such file"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(text, message, read_file):
    with pytest.raises(InputError, match=message):
        read_file(text)


def test_invalid_utf8_far_below_the_header_is_rejected(read_file):
    with pytest.raises(InputError, match="not UTF-8"):
        read_file(("arm,click\n" + "a,0\n" * 10_000 + "é,1\n").encode("latin-1"))


def test_missing_column_error_separates_its_cause_from_its_hint(read_file):
    with pytest.raises(MissingColumnError) as exception_info:
        read_file(CLEAN_CSV.replace("arm", "policy"))
    error = pickle.loads(pickle.dumps(exception_info.value))
    assert error.column == "arm"
    assert str(error.cause).endswith("has no column 'arm', only user, policy, scene, time, click.")
    assert render_with_flags(error.message) == f"{error.cause} Name it with --columns arm=NAME."


def test_row_numbers_and_date_order_span_batches(read_columns, monkeypatch):
    monkeypatch.setattr(text_tables, "_BATCH_BYTES", 256)
    text = "arm,click,time\n" + "a,0,03/04/2027\n" * 200 + "b,1,25/04/2027\n"
    assert np.ptp(read_columns(text)["time"]) == 22 * 86_400
    with pytest.raises(InputError, match="row 203"):
        read_columns(text + "b,,25/04/2027\n")


def test_no_break_space_is_normalized(read_columns):
    assert read_columns("arm,click\na b,1\na\N{NO-BREAK SPACE}b,0")["arm"] == ["a b", "a b"]


def test_column_mapping_is_validated(read_columns):
    assert read_columns(CLEAN_CSV, columns={"arm": "SCENE"})["arm"] == EXPECTED_COLUMNS["scene"]
    with pytest.raises(InputError, match="Did you mean 'scene'"):
        read_columns(CLEAN_CSV, columns={"arm": "sceen"})
    with pytest.raises(InputError, match="Did you mean 'user'") as exception_info:
        read_columns(CLEAN_CSV, columns={"usr": "user"})
    assert exception_info.value.parameter == "columns"


@pytest.mark.parametrize("batch_bytes", [2_000, 8 << 20])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("headers", COMMENT_COLUMN_ORDERS)
@pytest.mark.parametrize(
    "later_comments", [{}, {500: 'a 12" one'}, {900: '"Worst'}, {900: 'ever"'}]
)
def test_unclosed_quote_is_rejected(
    later_comments, headers, newline, batch_bytes, read_file, monkeypatch
):
    monkeypatch.setattr(text_tables, "_BATCH_BYTES", batch_bytes)
    with pytest.raises(InputError, match="line 501 opens a quote"):
        read_file(build_commented_csv({499: '"Best pizza', **later_comments}, headers, newline))


@pytest.mark.parametrize("headers", COMMENT_COLUMN_ORDERS)
def test_cell_may_contain_line_breaks_commas_and_a_quote(headers, read_columns):
    comments = {5: '"Good:\nhot, fast, cheap, large\nagain"', 9: 'a 12" one', 30: '"a\n\nb"'}
    expected_columns = read_columns(build_commented_csv({}))
    assert read_columns(build_commented_csv(comments, headers)) == expected_columns


def test_rows_with_values_only_in_unread_columns_are_counted(read_file):
    result = read_file(build_commented_csv({}) + ",,,lost\n,,,\n\n,,,lost too\n")
    assert len(result.rows) == 2000
    assert result.notices == [create_notice(LogNotice.BLANK_ROWS, count=2)]


@pytest.mark.parametrize(
    ("sheets", "skipped_sheets"),
    [
        (
            {"hidden_titles": ["old"], "old": SMALL_LOG | {"clicks": [0, 0]}, "log": SMALL_LOG},
            [{"title": "old", "count": 2, "is_hidden": True}],
        ),
        ({"about": {"Test of May": ["by arm"]}, "blank": {}, "log": SMALL_LOG}, []),
        (
            {"log": SMALL_LOG, "sums": {"arm": ["a"], "clicks": [1]}},
            [{"title": "sums", "count": 1, "is_hidden": False}],
        ),
    ],
)
def test_visible_sheet_with_the_log_columns_is_read(sheets, skipped_sheets, read_file):
    result = read_file(build_workbook(**sheets), "log.xlsx")
    assert result.rows.to_dict("list") == SMALL_LOG
    assert result.notices == [
        create_notice(LogNotice.SKIPPED_SHEET, **values) for values in skipped_sheets
    ]


def test_workbook_with_two_log_sheets_is_rejected(read_file):
    with pytest.raises(InputError, match="'March' and 'April' could both be the log"):
        read_file(build_workbook(March=SMALL_LOG, April=SMALL_LOG), "log.xlsx")


@pytest.mark.parametrize(
    "truncated_member", ["xl/worksheets/sheet1.xml", "xl/workbook.xml", "[Content_Types].xml"]
)
def test_damaged_workbook_is_rejected(truncated_member, read_file):
    intact_archive = zipfile.ZipFile(io.BytesIO(build_workbook(log=SMALL_LOG)))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member in intact_archive.namelist():
            content = intact_archive.read(member)
            archive.writestr(member, content[:-150] if member == truncated_member else content)
    with pytest.raises(InputError, match="workbook is damaged"):
        read_file(buffer.getvalue(), "log.xlsx")


def test_partitioned_parquet_directory_is_read(read_columns, tmp_path):
    columns = SMALL_LOG | {"arm": ["007", "a b"]}
    pd.DataFrame(columns).to_parquet(tmp_path / "log", partition_cols="arm")
    (tmp_path / "log" / "_SUCCESS").touch()
    assert read_columns(None, "log") == columns
    pd.DataFrame(SMALL_LOG | {"scene": "s"}).to_parquet(tmp_path / "log" / "more.parquet")
    with pytest.raises(InputError, match="different columns"):
        read_columns(None, "log")


@pytest.mark.parametrize("arrow_type", [pa.uuid(), pa.binary(16), pa.binary()])
def test_binary_uuids_are_read_as_text(arrow_type, read_columns, tmp_path):
    user_ids = [uuid.UUID(int=2**127 + offset) for offset in (1, 2)]
    users = pa.array([user_id.bytes for user_id in user_ids], arrow_type)
    pq.write_table(pa.table(SMALL_LOG | {"user": users}), tmp_path / "log.pq")
    assert read_columns(None, "log.pq")["user"] == list(map(str, user_ids))


def test_nested_column_is_rejected(read_file, tmp_path):
    pq.write_table(pa.table(SMALL_LOG | {"user": [[1], [2]]}), tmp_path / "log.pq")
    with pytest.raises(InputError, match="'user' must have single values"):
        read_file(None, "log.pq")


def test_tilde_in_path_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "log.csv").write_text(CLEAN_CSV, "utf-8")
    assert len(read_table("~/log.csv", ["arm"], [], ReadOptions()).rows) == 2
    with pytest.raises(InputError, match="no such file"):
        read_table("~unknown-user/log.csv", ["arm"], [], ReadOptions())


def test_log_without_a_suffix_is_detected_by_its_header(tmp_path):
    (tmp_path / "log").write_text(CLEAN_CSV, "utf-8")
    (tmp_path / "scenario").write_text("arms: {a: {cloud: ple}, b: {cloud: swan}}")
    assert is_log(tmp_path / "log", ReadOptions())
    assert not is_log(tmp_path / "scenario", ReadOptions())
    assert not is_log(tmp_path / "missing", ReadOptions())


def test_vertically_merged_cell_fills_all_its_rows(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (
        ["March"],
        ["arm", "Totals"],
        [None, "clicks", "impressions"],
        ["a", 1, 9],
        [None, 2, 9],
        ["b", 3, 9],
    ):
        workbook.active.append(row)
    for cell_range in ("A1:C1", "A2:A3", "B2:C2", "A4:A5"):
        workbook.active.merge_cells(cell_range)
    workbook.save(tmp_path / "log.xlsx")
    result = read_table(tmp_path / "log.xlsx", ["arm", "clicks", "impressions"], [], ReadOptions())
    assert result.rows.to_numpy().tolist() == [["a", 1, 9], ["a", 2, 9], ["b", 3, 9]]


def test_distinct_values_are_collected_from_all_batches(tmp_path):
    (tmp_path / "log.csv").write_text("arm,click\n" + "control,0\n" * 2_000_000 + "treatment,1\n")
    assert list_distinct_values(tmp_path / "log.csv", "arm") == ["control", "treatment"]
