"""KServe's own REST application on the given port. Its usual start listens on every interface."""

import sys

import formula
import kserve
import pandas as pd
import uvicorn
from kserve.protocol.rest.server import RESTServer


class Model(kserve.Model):
    def predict(self, payload, headers=None):
        return {"predictions": formula.predict(pd.DataFrame(payload["instances"])).tolist()}


model, server = Model("m"), kserve.ModelServer()
model.ready = True
server.register_model(model)
RESTServer(
    "kserve.model_server:app", server.dataplane, server.model_repository_extension, 0
).create_application()
uvicorn.run(kserve.model_server.app, host="127.0.0.1", port=int(sys.argv[1]))
