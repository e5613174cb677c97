"""The device tier: the on-device re-ranker, with its training, quantization and inference."""

# Importing `cloud` disables ONNX Runtime's telemetry before that library loads.
import cloud  # noqa: F401
