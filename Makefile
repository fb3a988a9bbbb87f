PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: audit test test-peers lint docs bench gpu

audit: $(READY)
	$(BIN)/pytest audits/ $(ARGS)

test: $(READY)
	$(BIN)/pytest tests/ -n 2 --dist loadfile $(ARGS)

# Real model servers, each in an environment of its own.
PEER_mlflow := mlflow-skinny==3.18.2 fastapi uvicorn pandas scikit-learn skops flask
PEER_mlserver := mlserver==1.7.1 mlserver-sklearn==1.7.1
PEER_kserve := kserve==0.21.0 scikit-learn

test-peers: $(READY) .peers/mlflow/ready .peers/mlserver/ready .peers/kserve/ready
	$(BIN)/pytest tests/models/test_real_servers.py $(ARGS)

# The pip that Python 3.11 brings cannot resolve MLServer's dependencies.
.peers/%/ready: Makefile
	$(PYTHON) -m venv .peers/$*
	.peers/$*/bin/pip install --quiet --upgrade pip
	.peers/$*/bin/pip install --quiet --disable-pip-version-check $(PEER_$*)
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/mkdocs build --strict

bench: $(READY)
	$(BIN)/pytest benchmarks/ -s $(ARGS)

# Installs nothing: it runs on the virtual environment if there is one, and otherwise on $(PYTHON).
gpu:
	$(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu

# torch goes first, so that nothing else picks its build. RecBole goes without its dependencies:
# requirements.txt has the ones it imports, and its pinned Ray does not install on Python 3.12.
$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check torch==2.13.0
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --requirement requirements.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	touch $@
