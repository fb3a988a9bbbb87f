"""Runs `mlserver start` on the given port."""

import json
import os
import sys
from pathlib import Path

import classifier
import formula
import joblib
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse


class Model(MLModel):
    async def predict(self, payload):
        predictions = formula.predict(self.decode_request(payload), getattr(payload.parameters, "k", None))
        if predictions.ndim == 1:
            output = NumpyCodec.encode_output("score", predictions)
        else:
            output = StringCodec.encode_output("items", predictions.ravel().tolist(), use_bytes=False)
            output.shape = list(predictions.shape)
        return InferenceResponse(model_name=self.name, outputs=[output])


if __name__ == "__main__":
    port, method = sys.argv[1:]
    runtime = "with_mlserver.Model"
    if method != "custom":
        runtime = "mlserver_sklearn.SKLearnModel"
        joblib.dump(classifier.fitted(), "model.joblib")
    ports = {"http_port": int(port), "grpc_port": 0, "metrics_endpoint": None}
    Path("settings.json").write_text(json.dumps({"host": "127.0.0.1", "parallel_workers": 0, **ports}))
    Path("model-settings.json").write_text(
        json.dumps({"name": "m", "implementation": runtime, "parameters": {"uri": "."}})
    )
    os.execv(Path(sys.executable).with_name("mlserver"), ["mlserver", "start", "."])
