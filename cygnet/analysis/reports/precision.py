"""The comparison of the device model's int8 and fp32 files."""

from cygnet.stats.estimates import Lift, ResultModel


class DeviceModelProfile(ResultModel):
    """The size, speed and CTR of one ONNX file of the device model.

    Attributes:
        bytes: The size of the file.
        rerank_ms: The time to re-rank a full cache against a full history, on one thread of the
            machine that ran the check.
        ctr: The CTR in a full rollout, or None if there were no impressions.
    """

    bytes: int
    rerank_ms: float
    ctr: float | None


class PrecisionComparison(ResultModel):
    """The result of the "precision" check of `check_models`.

    Attributes:
        files: The profiles of "int8" and "fp32".
        ctr_lift: The lift in CTR of int8 over fp32, in a full rollout.
    """

    files: dict[str, DeviceModelProfile]
    ctr_lift: Lift
