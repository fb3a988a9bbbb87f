"""Saves the model, and runs `mlflow models serve` on the given port."""

import os
import sys
from pathlib import Path

import classifier
import formula
import mlflow.pyfunc
import mlflow.sklearn


class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return formula.predict(model_input)


port, method = sys.argv[1:]
if method == "custom":
    mlflow.pyfunc.save_model(
        "model", python_model=Model(), code_paths=[formula.__file__], pip_requirements=[]
    )
else:
    options = {} if method == "predict" else {"pyfunc_predict_fn": method}
    mlflow.sklearn.save_model(classifier.fitted(), "model", pip_requirements=[], **options)
command = f"mlflow models serve -m model --env-manager local --host 127.0.0.1 --port {port}"
os.execv(Path(sys.executable).with_name("mlflow"), command.split())
