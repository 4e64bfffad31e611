"""Imports the optional libraries, with their reports to their makers turned off."""

import importlib
import os
import sys
from typing import Any

from vitbench.schema.errors import missing_extra

#: Our extra that installs each package.
_EXTRAS = {
    **dict.fromkeys(("onnx", "onnxscript", "onnxruntime"), "onnx"),
    **dict.fromkeys(("openvino", "nncf"), "openvino"),
    "pyarrow": "parquet",
}


def load(module: str) -> Any:
    """Import an extra, or raise InputError with the command that installs it."""
    # By default ONNX Runtime reports each session, and OpenVINO and NNCF their very import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # Where this package cannot be imported, both use a stub. No older release has a switch.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(package, _EXTRAS[package]) from None
