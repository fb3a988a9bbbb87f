"""Rows that a table deletes without rewriting their file, as Spark and Flink do.

Neither library writes such deletes, so they are written here by the formats' specifications.
"""

import base64
import json
import shutil
import struct
import uuid
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sirea_audit import InputError, log_audit

USERS = pd.DataFrame({"user_id": range(100), "gender": ["F", "M"] * 50})
LOG = pd.DataFrame(
    {"user_id": np.arange(2000) % 100, "clicked": np.random.default_rng(0).integers(2, size=2000)}
)
#: Half of the women's clicks, in the first of a table's two files.
DELETED = LOG.index[(LOG["user_id"] % 2 == 0) & (LOG["clicked"] == 1) & (LOG.index < 1000)].tolist()


def assert_only_the_other_rows_count(table, **options):
    current = LOG.drop(DELETED).merge(USERS)
    rates = current.groupby(["gender", "user_id"])["clicked"].mean().groupby("gender").mean()
    groups = log_audit(table, USERS, by="gender", **options).by_group()
    assert groups["impressions"].sum() == len(current)
    assert groups["estimate"].tolist() == pytest.approx(rates.tolist())


def deletion_vector():
    """Both formats frame a Roaring bitmap alike: a size, a magic number, the bitmap and a checksum."""
    bitmap = pytest.importorskip("pyroaring").BitMap64(DELETED).serialize()
    body = struct.pack("<I", 1681511377) + bitmap
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def z85(data):
    letters = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    base85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
    return (
        base64.b85encode(data).decode().translate(str.maketrans(base85, letters + ".-:+=^!/*?&<>()[]{}@%$#"))
    )


@pytest.fixture
def delta(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, LOG[:1000], configuration={"delta.enableDeletionVectors": "true"})
    deltalake.write_deltalake(tmp_path, LOG[1000:], mode="append")
    actions = map(json.loads, (tmp_path / f"_delta_log/{0:020}.json").read_text().splitlines())
    [file] = [action["add"] for action in actions if "add" in action]
    name, vector = uuid.UUID(int=7), deletion_vector()
    (tmp_path / f"deletion_vector_{name}.bin").write_bytes(b"\x01" + vector)
    descriptor = {
        "storageType": "u",
        "pathOrInlineDv": z85(name.bytes),
        "offset": 1,
        "sizeInBytes": len(vector) - 8,
        "cardinality": len(DELETED),
    }
    commit = [
        {"remove": {"path": file["path"], "dataChange": True}},
        {"add": file | {"deletionVector": descriptor}},
    ]
    (tmp_path / f"_delta_log/{2:020}.json").write_text("\n".join(map(json.dumps, commit)))
    return tmp_path


def test_deltas_deletion_vector_is_applied(delta, scheduler):
    assert_only_the_other_rows_count(delta)
    assert_only_the_other_rows_count(delta, scheduler=scheduler)


def test_a_delta_table_that_lacks_its_deletion_vector_is_refused(delta):
    next(delta.glob("deletion_vector_*")).unlink()
    with pytest.raises(InputError, match="Delta"):
        log_audit(delta, USERS, by="gender")


def write_positions(path, data_file):
    pq.write_table(pa.table({"file_path": [data_file] * len(DELETED), "pos": DELETED}), path)
    return "POSITION_DELETES", "PARQUET"


def write_puffin(path, data_file):
    vector = deletion_vector()
    blob = {
        "type": "deletion-vector-v1",
        "fields": [],
        "snapshot-id": -1,
        "sequence-number": -1,
        "offset": 4,
        "length": len(vector),
        "properties": {"referenced-data-file": data_file, "cardinality": str(len(DELETED))},
    }
    footer = json.dumps({"blobs": [blob]}).encode()
    path.write_bytes(b"PFA1" + vector + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1")
    return "POSITION_DELETES", "PUFFIN"


def write_equalities(path, data_file):
    pq.write_table(pa.table({"user_id": [0, 2]}), path)
    return "EQUALITY_DELETES", "PARQUET"


def iceberg(folder, write_deletes, monkeypatch):
    """A copy of the table, whose metadata still names the place where it was written."""
    sql, manifest = pytest.importorskip("pyiceberg.catalog.sql"), pytest.importorskip("pyiceberg.manifest")
    catalog = sql.SqlCatalog("test", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri())
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.log", pa.table(LOG).schema)
    table.append(pa.table(LOG[:1000]))
    [task] = table.scan().plan_files()
    table.append(pa.table(LOG[1000:]))

    path = folder / "shop/log/data/deletes"
    content, file_format = write_deletes(path, task.file.file_path)
    deletes = manifest.DataFile.from_args(
        content=manifest.DataFileContent[content],
        file_path=path.as_uri(),
        file_format=manifest.FileFormat[file_format],
        partition=task.file.partition,
        record_count=len(DELETED),
        file_size_in_bytes=path.stat().st_size,
    )
    deletes.spec_id = 0
    monkeypatch.setattr(manifest.ManifestWriterV2, "content", lambda writer: manifest.ManifestContent.DELETES)
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(deletes)
    catalog.close()
    return shutil.move(folder / "shop/log", folder / "copy")


@pytest.mark.parametrize("write_deletes", [write_positions, write_puffin])
def test_icebergs_deletes_by_position_are_applied(tmp_path, monkeypatch, scheduler, write_deletes):
    table = iceberg(tmp_path, write_deletes, monkeypatch)
    assert_only_the_other_rows_count(table)
    assert_only_the_other_rows_count(table / "data", scheduler=scheduler)
    (table / "data/deletes").unlink()
    with pytest.raises(InputError, match="Iceberg"):
        log_audit(table, USERS, by="gender")


def test_icebergs_deletes_by_value_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"equality deletes.*export its current rows"):
        log_audit(iceberg(tmp_path, write_equalities, monkeypatch), USERS, by="gender")
