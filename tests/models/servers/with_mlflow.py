"""Saves the model, and runs `mlflow models serve` on the given port."""

import os
import sys
from pathlib import Path

import formula
import mlflow.pyfunc


class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return formula.predict(model_input)


mlflow.pyfunc.save_model("model", python_model=Model(), code_paths=[formula.__file__], pip_requirements=[])
command = f"mlflow models serve -m model --env-manager local --host 127.0.0.1 --port {sys.argv[1]}"
os.execv(Path(sys.executable).with_name("mlflow"), command.split())
