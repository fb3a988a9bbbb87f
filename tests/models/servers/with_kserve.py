"""KServe's own REST application on the given port. Its usual start listens on every interface.

KServe ships its scikit-learn runtime only as an image. That runtime puts the estimator between the SDK's
`get_predict_input` and `get_predict_response`, and so does `Stock`.
"""

import sys

import classifier
import formula
import kserve
import pandas as pd
import uvicorn
from kserve.protocol.rest.server import RESTServer
from kserve.utils.utils import get_predict_input, get_predict_response

port, method = sys.argv[1:]


class Custom(kserve.Model):
    def predict(self, payload, headers=None):
        return {"predictions": formula.predict(pd.DataFrame(payload["instances"])).tolist()}


class Stock(kserve.Model):
    def predict(self, payload, headers=None):
        return get_predict_response(payload, estimate(get_predict_input(payload)), self.name)


if method == "custom":
    model = Custom("m")
else:
    estimate = getattr(classifier.fitted(), method)
    model = Stock("m")
model.ready = True
server = kserve.ModelServer()
server.register_model(model)
RESTServer(
    "kserve.model_server:app", server.dataplane, server.model_repository_extension, 0
).create_application()
uvicorn.run(kserve.model_server.app, host="127.0.0.1", port=int(port))
