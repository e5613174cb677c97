"""Codes of the notices about `evaluate`."""

from enum import StrEnum, auto


class EvaluationNotice(StrEnum):
    """Warnings of an evaluation. None of them has values."""

    NO_COLD_TEST_SCENES = auto()
