"""Files that LensKit, implicit and ir-measures wrote give the nDCG that those tools compute."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sirea_audit import Dataset, group_audit

USERS = pd.DataFrame({"user_id": range(40), "gender": ["F", "M"] * 20})


@pytest.fixture(scope="module")
def parts():
    """Forty users and thirty items. Some have so many training items that their lists run short."""
    rng = np.random.default_rng(0)
    rows = [
        (user, item, float(rng.integers(1, 6)), position < 1 + user % 4)
        for user in range(40)
        for position, item in enumerate(rng.permutation(30)[: 8 + user // 2])
    ]
    table = pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "held"])
    return table[~table.pop("held")], table[[row[3] for row in rows]]


def ndcg(lists, test, **options):
    data = Dataset.from_files(test=test, users=USERS)
    scores = group_audit({"m": lists}, data, by="gender", metric="ndcg@10", **options).scores["m"]
    return scores.rename(int).to_dict()


@pytest.mark.parametrize("layout", ["native", "flat"])
def test_lenskit(parts, tmp_path, layout):
    lenskit = pytest.importorskip("lenskit", reason="needs the lenskit extra")
    from lenskit.basic import BiasScorer
    from lenskit.data import ItemListCollection, from_interactions_df
    from lenskit.metrics import NDCG

    train, test = parts
    pipeline = lenskit.topn_pipeline(BiasScorer(damping=3), n=10)
    pipeline.train(from_interactions_df(train))
    lists, held_out = ItemListCollection.empty(["user_id"]), ItemListCollection.from_df(test, ["user_id"])
    for user in range(40):
        lists.add(lenskit.recommend(pipeline, user), user)
    lists.save_parquet(tmp_path / "lists.parquet", layout=layout)
    held_out.save_parquet(tmp_path / "test.parquet", layout=layout)
    theirs = {key[0]: NDCG(10, gain="rating").measure_list(one, held_out.lookup(key)) for key, one in lists}
    ours = ndcg(tmp_path / "lists.parquet", tmp_path / "test.parquet", discount="jarvelin")
    assert ours == pytest.approx(theirs, abs=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("form", ["long", "lists", "wide"])
def test_implicit(parts, tmp_path, form):
    implicit = pytest.importorskip("implicit")
    from implicit.evaluation import ndcg_at_k

    train, test = (
        sparse.csr_matrix((np.ones(len(part)), (part["user_id"], part["item_id"])), (40, 30))
        for part in parts
    )
    model = implicit.als.AlternatingLeastSquares(
        factors=4, iterations=3, random_state=0, num_threads=1, use_gpu=False
    )
    model.fit(train, show_progress=False)
    ids, scores = model.recommend(np.arange(40), train, N=10)
    assert (scores < -1e38).any(), "some lists should be padded"
    path = tmp_path / "lists"
    if form == "long":
        long = {"user_id": np.arange(40).repeat(10), "item_id": ids.ravel(), "score": scores.ravel()}
        pd.DataFrame(long).to_csv(path)
    elif form == "lists":
        pd.DataFrame({"user_id": range(40), "ids": list(ids), "scores": list(scores)}).to_parquet(path)
    else:
        pd.DataFrame(np.where(scores < -1e38, -1, ids)).to_csv(path, index_label="user_id")
    theirs = ndcg_at_k(model, train, test, K=10, show_progress=False)
    assert np.mean(list(ndcg(path, parts[1], gain="binary").values())) == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize("form", ["TREC", "DataFrame"])
def test_ir_measures(parts, tmp_path, form):
    ir_measures = pytest.importorskip("ir_measures")
    from ir_measures.util import QrelsConverter, RunConverter

    rng = np.random.default_rng(1)
    run = {str(user): {f"d{item}": rng.random() for item in rng.permutation(30)[:20]} for user in range(40)}
    qrels = [
        ir_measures.Qrel(str(u), f"d{i}", int(grade) - 2) for u, i, grade in parts[1].itertuples(index=False)
    ]
    for name, converter in (("run", RunConverter(run)), ("qrels", QrelsConverter(qrels))):
        if form == "TREC":
            with converter.as_tmp_file() as file:
                (tmp_path / name).write_text(Path(file.name).read_text())
        else:
            converter.as_pd_dataframe().to_csv(tmp_path / name, index=False)
    wanted = {one.query_id for one in qrels if one.relevance > 0}
    measured = ir_measures.iter_calc([ir_measures.nDCG @ 10], qrels, run)
    theirs = {int(one.query_id): one.value for one in measured if one.query_id in wanted}
    assert ndcg(tmp_path / "run", tmp_path / "qrels") == pytest.approx(theirs, abs=1e-6)
