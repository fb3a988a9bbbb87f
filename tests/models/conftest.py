import json
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def serve(monkeypatch):
    """`serve(answer)` starts a real server on loopback, and gives its address.

    `answer(body, request)` returns the JSON to send, or answers through the request and returns None.
    """
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def send(self, status, content=b"", **headers):
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with suppress(ConnectionError):
                    if (reply := answer(body, self)) is not None:
                        self.send(200, json.dumps(reply).encode())

            def log_message(self, *arguments):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/score"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def checkpoints(example, tmp_path_factory):
    """A folder of checkpoints written by RecBole's own Trainer, with its test predictions beside each."""
    pytest.importorskip("recbole", reason="needs the recbole extra")
    folder = tmp_path_factory.mktemp("recbole")
    (folder / "toy").mkdir()
    rows = pd.concat([example.train, example.test])[["user_id", "item_id", "rating"]]
    header = ["user_id:token", "item_id:token", "rating:float"]
    rows.to_csv(folder / "toy/toy.inter", sep="\t", index=False, header=header)
    header = ["user_id:token", "gender:token", "age:float"]
    example.users[["user_id", "gender", "age"]].to_csv(
        folder / "toy/toy.user", sep="\t", index=False, header=header
    )
    script = Path(__file__).with_name("train_with_recbole.py")
    ended = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return folder
