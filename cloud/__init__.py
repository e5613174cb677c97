"""The cloud tier: ranking models, their training and scoring, and the simulated GPU fleet."""

import os

# ONNX Runtime sends telemetry to Microsoft by default. It reads this variable once, at import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
