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
def serve():
    """`serve(answer)` starts a real server on loopback, and gives its address.

    `answer(body, request)` returns the JSON to send, or answers through the request and returns None.
    """
    servers = []

    def start(answer, tls=None):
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
        if tls:
            servers[-1].socket = tls.wrap_socket(servers[-1].socket, server_side=True)
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return f"http{'s' * bool(tls)}://127.0.0.1:{servers[-1].server_port}/score"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the client would have waited between attempts."""
    taken = []

    async def sleep(seconds):
        taken.append(seconds)

    monkeypatch.setattr("sirea_audit.models.http.client.sleep", sleep)
    return taken


@pytest.fixture(scope="session")
def checkpoints(example, tmp_path_factory):
    """A folder of checkpoints written by RecBole's own Trainer, with its own answers beside each."""
    pytest.importorskip("recbole", reason="needs the recbole extra")
    folder = tmp_path_factory.mktemp("recbole")
    (folder / "toy").mkdir()
    items = example.items.assign(entity_id=example.items["item_id"], relation_id="genre")
    tables = {
        "inter": (pd.concat([example.train, example.test]), "user_id item_id rating timestamp"),
        "user": (example.users, "user_id gender age"),
        "item": (items, "item_id genres"),
        "link": (items, "item_id entity_id"),
        "kg": (
            items.assign(head_id=items["item_id"], tail_id=items["genres"]),
            "head_id relation_id tail_id",
        ),
    }
    for suffix, (table, names) in tables.items():
        table = table[names.split()]
        header = [f"{name}:{'float' if table[name].dtype == float else 'token'}" for name in table]
        table.to_csv(folder / f"toy/toy.{suffix}", sep="\t", index=False, header=header)
    script = Path(__file__).with_name("train_with_recbole.py")
    ended = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return folder
