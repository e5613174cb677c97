"""A test that ONNX Runtime's telemetry is disabled before the library is imported."""

import os
import subprocess
import sys

import pytest

# The audit hook exits before the import completes, so the library never loads, even on failure.
SCRIPT_TEMPLATE = """
import os, sys
def exit_on_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(42 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
sys.addaudithook(exit_on_import)
import {}
"""


@pytest.mark.parametrize(
    "module", ["cloud.runtime", "device.quantization", "cygnet.deployment.bundle"]
)
def test_telemetry_is_disabled_before_onnx_runtime_loads(module):
    environment = {
        key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"
    }
    result = subprocess.run([sys.executable, "-c", SCRIPT_TEMPLATE.format(module)], env=environment)
    assert result.returncode == 42
