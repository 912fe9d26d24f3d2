"""Running a graph with ONNX Runtime. Import that library only from here."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from cbir_dist.errors import UsageError

# Its builds report to their maker, unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
}


class Session:
    """A graph that is ready to run. Each call takes one core, and threads may call at once."""

    def __init__(self, model: onnx.ModelProto, device: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        provider = _PROVIDERS[device]
        refusal = UsageError(
            f"The installed ONNX Runtime cannot use the device {device!r}: set CBIR_DEVICE=cpu or, "
            "for cuda, run pip uninstall onnxruntime and then pip install 'onnxruntime-gpu[cuda,cudnn]'."
        )
        if provider not in onnxruntime.get_available_providers():
            raise refusal
        if device == "cuda":
            onnxruntime.preload_dlls()
        with TemporaryDirectory(prefix="cbir-") as folder:  # a model in one piece may not pass 2 GB
            onnx.save(model, path := Path(folder, "model.onnx"), save_as_external_data=True)
            self._session = onnxruntime.InferenceSession(path, options, [provider])
        if provider not in self._session.get_providers():  # it falls back to the CPU by itself
            raise refusal

    def __call__(self, **inputs: np.ndarray) -> np.ndarray:
        return self._session.run(None, inputs)[0]
