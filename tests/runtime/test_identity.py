"""A trainer's key changes with whatever could change its model, and with nothing else."""

import os
import subprocess
import sys
import threading
from types import ModuleType

import pytest

from sirea_audit.runtime.identity import trainer_key

HELPERS = "def weigh(n): return 10 * n"
LATE_HELPERS = "def late(n): return 20 * n"
TRAINER = """
import abc, dataclasses, functools, logging
import numpy as np
import my_helpers

LAYERS = [64, 32]
THRESHOLD = 0.95
log = logging.getLogger("trainer")

@functools.cache
def depth(n):
    return 1 if n in {"a", "b", 0} else depth(n - 1)

class Network:
    def forward(self): return 2

class Base(abc.ABC):
    factors = 8
    @staticmethod
    def prepare(): return 3
    @property
    def rate(self): return 0.1

@dataclasses.dataclass
class Trainer(Base):
    cache_key = "v1"
    network: Network = dataclasses.field(default_factory=Network)
    seed: int = 7

    def train(self, data, epochs=5):
        from my_late_helpers import late
        log.info("training")
        super().prepare()
        return lambda pairs: np.sqrt(my_helpers.weigh(depth(LAYERS[0]))) + 0.5  # a comment
"""


MODULES = {"my_helpers": HELPERS, "my_late_helpers": LATE_HELPERS, "my_trainer": TRAINER}


@pytest.fixture
def key(monkeypatch):
    def of(old="", new=""):
        assert old in "".join(MODULES.values())
        for name, source in MODULES.items():
            monkeypatch.setitem(sys.modules, name, ModuleType(name))
            exec(source.replace(old, new), vars(sys.modules[name]))
        return trainer_key(sys.modules["my_trainer"].Trainer())

    return of


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ 0.5", "- 0.5"),
        ("+ 0.5", "+ 0.6"),
        ("np.sqrt", "np.log"),
        ("epochs=5", "epochs=6"),
        ("= 7", "= 9"),
        ("factors = 8", "factors = 9"),
        ("return 3", "return 4"),
        ("return 0.1", "return 0.2"),
        ("return 2\n", "return 5\n"),
        ("return 1 if", "return 6 if"),
        ("[64, 32]", "[64]"),
        ("10 * n", "11 * n"),
        ("20 * n", "21 * n"),
        ('"v1"', '"v2"'),
    ],
)
def test_an_edit_to_what_training_runs_changes_the_key(key, old, new):
    assert len({None, key(), key(old, new)}) == 3


@pytest.mark.parametrize(("old", "new"), [("# a comment", ""), ("THRESHOLD = 0.95", "\n\nTHRESHOLD = 0.9")])
def test_other_edits_leave_the_key(key, old, new):
    assert key(old, new) == key() is not None


def test_the_key_is_the_same_in_every_process(key, tmp_path):
    for name, source in MODULES.items():
        (tmp_path / f"{name}.py").write_text(source)
    program = (
        "import my_trainer, sirea_audit.runtime.identity as i; print(i.trainer_key(my_trainer.Trainer()))"
    )
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output(
            [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
        )
        assert printed.strip() == key()


def test_a_trainer_that_cannot_be_pickled_has_no_key():
    assert trainer_key(type("Trainer", (), {"cache_key": "v1", "lock": threading.Lock()})()) is None
