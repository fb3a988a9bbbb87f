import errno
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sirea_audit import InputError
from sirea_audit.runtime.cache import Cache
from sirea_audit.runtime.files import write_together


def test_a_disk_that_fills_on_the_second_file_changes_neither(tmp_path, monkeypatch):
    files = {tmp_path / "a": "old", tmp_path / "b": "old"}
    write_together(files)
    outcomes = iter([None, OSError(errno.ENOSPC, "No space left on device")])

    def fsync(descriptor):
        if error := next(outcomes):
            raise error

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match=r"cannot write .*b: No space left"):
        write_together(dict.fromkeys(files, "new"))
    assert {path: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot write .*cache"):
        Cache(tmp_path / "file" / "cache").get_or_build("key", dict)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_signal_while_writing_leaves_the_earlier_file(tmp_path, name):
    (tmp_path / "report").write_text("old")
    program = (
        "import os, signal; from sirea_audit.runtime.files import write_atomically\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"os.fsync = lambda _: signal.raise_signal(signal.{name})\n"
        "write_atomically('report', 'new')"
    )
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert ended.returncode == -getattr(signal, name)
    assert (tmp_path / "report").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == (2 if name == "SIGKILL" else 1)
    write_together({tmp_path / "report": "newer"})
    assert [path.name for path in tmp_path.iterdir()] == ["report"]


def test_old_drafts_of_other_files_are_cleared_and_nothing_else(tmp_path):
    old, recent, foreign = ".a.csv.0123abcd.sirea.tmp", ".b.csv.0123abcd.sirea.tmp", ".report.0123abcd.tmp"
    for name in (old, recent, foreign):
        (tmp_path / name).touch()
    for name in (old, foreign):
        os.utime(tmp_path / name, (0, 0))
    write_together({tmp_path / "report": "new"})
    assert {path.name for path in tmp_path.iterdir()} == {recent, foreign, "report"}


def test_a_write_survives_another_that_clears_its_draft(tmp_path, monkeypatch):
    def another_run(descriptor):
        monkeypatch.undo()
        write_together({tmp_path / "report": "theirs"})

    monkeypatch.setattr(os, "fsync", another_run)
    write_together({tmp_path / "report": "ours"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"report": "ours"}
    # Content that comes in pieces cannot be written twice, and must not leave an empty file.
    monkeypatch.setattr(os, "fsync", another_run)
    with pytest.raises(InputError):
        write_together({tmp_path / "report": iter([b"ours"])})
    assert (tmp_path / "report").read_text() == "theirs"


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b"text", lambda b: b[:2000] + b"\xff" + b[2001:]],
    ids=["empty", "half", "foreign", "one byte"],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    cache, entry = Cache(tmp_path), tmp_path / "key.npz"
    cache.store("key", {"values": np.zeros(1000)})
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get_or_build("key", lambda: {"values": np.ones(3)})["values"].tolist() == [1, 1, 1]
    assert cache.load("key")["values"].tolist() == [1, 1, 1]


def test_no_pickle_is_stored(tmp_path):
    with pytest.raises(ValueError, match="allow_pickle"):
        Cache(tmp_path).store("key", {"values": np.array([{}])})


def test_an_entry_under_another_name_is_not_trusted(tmp_path):
    Cache(tmp_path).store("one", {"values": np.zeros(3)})
    (tmp_path / "one.npz").rename(tmp_path / "two.npz")
    assert Cache(tmp_path).load("two") is None


def test_runs_that_share_a_cache_build_an_entry_once(tmp_path):
    built = []

    def build():
        built.append(1)
        time.sleep(0.2)
        return {"values": np.arange(3)}

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: Cache(tmp_path).get_or_build("key", build), range(4)))
    assert built == [1]
    assert [result["values"].tolist() for result in results] == [[0, 1, 2]] * 4


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_read_only_folder_is_named_and_keeps_its_file(tmp_path):
    (tmp_path / "report").write_text("old")
    # Permissions do not bind root, so there the writer becomes an ordinary user first.
    program = (
        "import os; from sirea_audit.runtime.files import write_atomically\n"
        "if os.geteuid() == 0: os.seteuid(65534)\n"
        "write_atomically('report', 'new')"
    )
    tmp_path.chmod(0o555)
    try:
        ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    finally:
        tmp_path.chmod(0o755)
    assert "cannot write report: Permission denied. Choose a folder" in ended.stderr
    assert (tmp_path / "report").read_text() == "old"
