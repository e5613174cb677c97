"""Warnings, caveats and blocking issues, as codes with values.

Each module here lists the codes of one domain, and the module of the same name in
`cygnet.display.messages` words them. Codes and the names of their values are stored, so they keep
their spelling.
"""

from pydantic import JsonValue

from cygnet.stats.estimates import ResultModel


class Notice(ResultModel):
    """A coded warning or note that is attached to a result.

    Attributes:
        code: A member of one of this package's enums.
        values: The numbers and names that go with `code`.
    """

    code: str
    values: dict[str, JsonValue] = {}  # noqa: RUF012


def create_notice(code: str, /, **values: JsonValue) -> Notice:
    return Notice(code=code, values=values)
