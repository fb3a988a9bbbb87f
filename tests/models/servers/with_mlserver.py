"""Runs `mlserver start` on the given port."""

import json
import os
import sys
from pathlib import Path

import formula
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse


class Model(MLModel):
    async def predict(self, payload):
        found = formula.predict(self.decode_request(payload), getattr(payload.parameters, "k", None))
        if found.ndim == 1:
            output = NumpyCodec.encode_output("score", found)
        else:
            output = StringCodec.encode_output("items", found.ravel().tolist(), use_bytes=False)
            output.shape = list(found.shape)
        return InferenceResponse(model_name=self.name, outputs=[output])


if __name__ == "__main__":
    ports = {"http_port": int(sys.argv[1]), "grpc_port": 0, "metrics_endpoint": None}
    Path("settings.json").write_text(json.dumps({"host": "127.0.0.1", "parallel_workers": 0, **ports}))
    Path("model-settings.json").write_text(json.dumps({"name": "m", "implementation": "with_mlserver.Model"}))
    os.execv(Path(sys.executable).with_name("mlserver"), ["mlserver", "start", "."])
