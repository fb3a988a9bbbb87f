"""Only a table's current rows count. Delta and Iceberg tables here are written by their own libraries."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sirea_audit as sa
from sirea_audit.data.reading.parts import live_parts
from sirea_audit.data.tables import read_table
from sirea_audit.runtime import extras

COLUMNS = ["user_id", "item_id", "day", "clicked"]


def log(seed):
    rng = np.random.default_rng(seed)
    rows = {
        "user_id": rng.integers(30, size=200),
        "item_id": np.arange(200),
        "day": rng.choice(["a b", "007"], 200),
    }
    return pd.DataFrame(rows).assign(clicked=rng.integers(2, size=200))


#: Each table is written, overwritten and appended to, and then one user's rows are deleted.
OLD, NEW, MORE = log(0), log(1), log(2)
CURRENT = pd.concat([NEW, MORE]).query("user_id != 7")


def rows_of(source, columns=COLUMNS, parts=None):
    table = read_table(source, what="log", required=columns, share=parts and (parts, slice(None)))
    return sorted(table.frame[columns].to_numpy().tolist())


def as_text(frame):
    return sorted(frame.astype(str).to_numpy().tolist())


def write_delta(folder, **configuration):
    deltalake = pytest.importorskip("deltalake")
    path = folder / "delta table"
    deltalake.write_deltalake(path, OLD, partition_by=["day"], configuration=configuration or None)
    deltalake.write_deltalake(path, NEW, mode="overwrite")
    deltalake.write_deltalake(path, MORE, mode="append")
    deltalake.DeltaTable(path).delete("user_id = 7")
    return path


def write_iceberg(folder):
    sql = pytest.importorskip("pyiceberg.catalog.sql")
    catalog = sql.SqlCatalog("test", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri())
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.log", pa.table(OLD).schema)
    table.append(pa.table(OLD))
    table.overwrite(pa.table(NEW))
    table.append(pa.table(MORE))
    table.delete("user_id = 7")
    catalog.close()
    return folder / "shop" / "log"


@pytest.fixture(scope="module")
def delta(tmp_path_factory):
    return write_delta(tmp_path_factory.mktemp("delta"))


@pytest.fixture(scope="module")
def iceberg(tmp_path_factory):
    return write_iceberg(tmp_path_factory.mktemp("iceberg"))


@pytest.fixture(params=["delta", "iceberg"])
def table(request):
    return request.getfixturevalue(request.param)


def test_a_table_is_its_current_rows(table):
    assert rows_of(table) == as_text(CURRENT)


def test_its_live_parts_are_too_and_can_be_sent_to_a_worker(table):
    parts = pickle.loads(pickle.dumps(live_parts(table)))
    assert rows_of(table, parts=parts) == as_text(CURRENT)
    assert len(parts) < len(list(table.rglob("*.parquet")))


def test_a_click_rate_equals_the_query(table):
    users = pd.DataFrame({"user_id": range(30), "gender": ["F", "M"] * 15})
    assert sa.log_audit(table, users, by="gender").overall("model").estimate == pytest.approx(
        CURRENT.groupby("user_id")["clicked"].mean().mean()
    )


def test_a_copy_is_read_from_its_own_files(table, tmp_path):
    copy = shutil.copytree(table, tmp_path / "copy")
    assert rows_of(copy) == as_text(CURRENT)
    live_parts(copy)[0].path.unlink()
    with pytest.raises(sa.InputError, match="copy"):
        rows_of(copy)


def test_the_missing_extra_is_named(table, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(sa.InputError, match=r"\[(delta|iceberg)\]"):
        rows_of(table)


def test_a_folder_around_a_table_is_refused(table):
    with pytest.raises(sa.InputError, match=r"Delta|Iceberg"):
        rows_of(table.parent)


def test_a_partition_of_a_table_is_refused(delta):
    with pytest.raises(sa.InputError, match="Delta"):
        rows_of(delta / "day=007")


def test_a_delta_table_that_is_more_than_its_files_has_no_parts(tmp_path):
    path = write_delta(tmp_path, **{"delta.enableDeletionVectors": "true"})
    assert rows_of(path) == as_text(CURRENT)
    assert live_parts(path) is None


def test_a_column_that_was_added_later_is_blank_in_older_rows(delta, tmp_path):
    copy = shutil.copytree(delta, tmp_path / "copy")
    pytest.importorskip("deltalake").write_deltalake(
        copy, OLD.assign(arm="b"), mode="append", schema_mode="merge"
    )
    arms = read_table(copy, what="log", required=["arm"]).frame["arm"]
    assert (arms.count(), len(arms), live_parts(copy)) == (200, len(CURRENT) + 200, None)


def test_icebergs_data_folder_is_the_table_and_a_metadata_file_is_its_version(iceberg):
    assert rows_of(iceberg / "data") == as_text(CURRENT)
    assert rows_of(next(iceberg.glob("metadata/00001-*.json"))) == as_text(OLD)


def test_rival_versions_of_an_iceberg_table_are_refused(iceberg, tmp_path):
    copy = shutil.copytree(iceberg, tmp_path / "copy")
    shutil.copy(next(copy.glob("metadata/00001-*.json")), copy / "metadata/00001-other.metadata.json")
    with pytest.raises(sa.InputError, match=r"00001-other\.metadata\.json"):
        rows_of(copy)


@pytest.fixture
def export(tmp_path):
    NEW.to_csv(tmp_path / "0000_part_00", sep="|", index=False)
    MORE.to_csv(tmp_path / "0001_part_00", sep="|", index=False)
    return tmp_path


@pytest.mark.parametrize(
    "name",
    ["manifest", "README.md", "schema.json", "query.sql", "q.csv.metadata", "0000_part_00.md5", "Thumbs.db"],
)
def test_a_file_that_describes_the_parts_is_no_part(export, name):
    (export / name).write_text("user_id|item_id|day|clicked\n1|1|1|1\n")
    assert rows_of(export) == as_text(pd.concat([NEW, MORE]))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("manifest", lambda urls: json.dumps({"entries": [{"url": url} for url in urls]})),
        ("query-manifest.csv", "\n".join),
    ],
    ids=["Redshift", "Athena"],
)
def test_the_parts_must_be_those_of_a_manifest(export, name, write):
    (export / name).write_text(write([f"s3://bucket/out/000{number}_part_00" for number in (0, 1)]))
    assert rows_of(export) == rows_of(export, parts=live_parts(export)) == as_text(pd.concat([NEW, MORE]))
    OLD.to_csv(export / "0002_part_00", sep="|", index=False)
    with pytest.raises(sa.InputError, match="'0002_part_00'"):
        rows_of(export)
    (export / "0001_part_00").unlink()
    with pytest.raises(sa.InputError, match="'0001_part_00'"):
        rows_of(export)
