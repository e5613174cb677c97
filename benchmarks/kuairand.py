"""Measure the AUC on cold scenes of KuaiRand-Pure (Gao et al., 2022), over five splits.

Usage: python benchmarks/kuairand.py DIRECTORY

DIRECTORY contains log.parquet, and holdouts.json with the cold scenes of each split.
"""

import json
import sys
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table

from cygnet.evaluation.log_evaluation import LogWithFeatures, TrainTestSplit, evaluate_on_log
from cygnet.execution.workers import Workers
from cygnet.ingestion.reader import ReadOptions, read_table
from scenarios.models import RankerSettings
from scenarios.schema import TrainingSettings

READ_OPTIONS = ReadOptions(
    {"item": "video_id", "time": "time_ms", "scene": "tab_tag"}, "Asia/Shanghai"
)
USER_COLUMNS = [
    "user_active_degree",
    "follow_user_num_range",
    "fans_user_num_range",
    "register_days_range",
    "is_video_author",
]
ITEM_COLUMNS = ["tag1", "duration_ms", "upload_type", "music_type", "author_id"]
SCENE_COLUMNS = ["tab"]
MIN_ROWS_PER_SCENE = 200
FIRST_TEST_DATE = 20220505


def load_log(directory: Path) -> tuple[LogWithFeatures, np.ndarray]:
    """Return the log without its smallest scenes, and each row's date as an integer YYYYMMDD."""
    frame = pd.read_parquet(directory / "log.parquet")
    frame = frame[frame.groupby("tab_tag")["tab"].transform("size") >= MIN_ROWS_PER_SCENE]
    required_columns = ("user", "item", "scene", "time", "clicks")
    feature_columns = USER_COLUMNS + ITEM_COLUMNS + SCENE_COLUMNS
    impressions, features, _ = read_table(
        frame, required_columns, (), READ_OPTIONS, extra_columns=feature_columns
    )
    log = LogWithFeatures(
        impressions, features[USER_COLUMNS], features[ITEM_COLUMNS], features[SCENE_COLUMNS]
    )
    return log, frame["date"].to_numpy()


def load_splits(
    directory: Path, log: LogWithFeatures, test_mask: np.ndarray
) -> list[TrainTestSplit]:
    """Return the splits of holdouts.json, and check each one's number of cold test rows."""
    splits = []
    for holdout in json.loads((directory / "holdouts.json").read_text()):
        cold_mask = log.impressions["scene"].isin(holdout["cold_scenes"]).to_numpy()
        assert (test_mask & cold_mask).sum() == holdout["cold_test_rows"]
        splits.append(TrainTestSplit(~test_mask & ~cold_mask, test_mask, cold_mask))
    return splits


def main(directory: Path) -> None:
    log, dates = load_log(directory)
    splits = load_splits(directory, log, dates >= FIRST_TEST_DATE)
    workers = Workers.start()
    epoch_count = TrainingSettings().epochs
    seed = 0
    rows = []
    for uses_test_history, model_name in product((False, True), ("swan", "ple", "dnn")):
        settings = RankerSettings(name=model_name)
        tasks = [
            partial(
                evaluate_on_log,
                log,
                split,
                settings,
                epoch_count,
                seed,
                workers.accelerator,
                uses_test_history,
            )
            for split in splits
        ]
        results = workers.run_stage(model_name, tasks)
        pooled_aucs, within_scene_aucs = (
            [result.metrics_by_name[metric].value for result in results]
            for metric in ("cold_auc", "cold_scene_auc")
        )
        rows.append(
            (
                model_name,
                "earlier rows" if uses_test_history else "training rows",
                f"{np.mean(pooled_aucs):.4f}",
                f"{np.mean(within_scene_aucs):.4f}",
                ", ".join(f"{auc:.3f}" for auc in pooled_aucs),
            )
        )
    print_table(("Model", "History from", "Cold AUC", "Within scene", "Each split"), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
