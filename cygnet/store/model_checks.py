"""Write and read the check-NAME.json files in the directory of a run."""

import json
from pathlib import Path

from cygnet.stats.estimates import ResultModel
from cygnet.store.directories import write_new_text_file
from cygnet.store.migrations.model_checks import migrate_check


def get_check_file(run_directory: Path, name: str) -> Path:
    return run_directory / f"check-{name}.json"


def read_check[Result: ResultModel](
    run_directory: Path, name: str, result_class: type[Result]
) -> Result | None:
    """Return the stored result of the check `name`, or None if its file is missing or damaged."""
    try:
        check = json.loads(get_check_file(run_directory, name).read_bytes())
        return result_class.model_validate(migrate_check(name, check))
    except OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError:
        return None


def write_check(run_directory: Path, name: str, result: ResultModel) -> None:
    """Store the result of the check `name`, in place of any damaged file."""
    path = get_check_file(run_directory, name)
    path.unlink(missing_ok=True)
    write_new_text_file(path, result.model_dump_json())
