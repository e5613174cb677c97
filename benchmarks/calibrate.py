"""Measure the time and the memory of `cygnet calibrate` on a large log.

Usage: python benchmarks/calibrate.py [IMPRESSIONS]
"""

import sys
import tempfile
from pathlib import Path

from analyze import write_logs
from common import measure_cygnet_command, print_machine_info

SCENE_COUNT = 200


def main(impression_count: int = 50_000_000) -> None:
    with tempfile.TemporaryDirectory() as directory:
        (log_path,) = write_logs(Path(directory), impression_count, SCENE_COUNT, ["csv"])
        usage = measure_cygnet_command("calibrate", log_path, f"--to={directory}/fitted.yaml")
    print_machine_info()
    print(f"{impression_count:,} rows of CSV: {usage}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
