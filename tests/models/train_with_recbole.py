"""Trains as a RecBole user would, in a process of its own, on the data set `toy` in the current folder."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer, init_seed
from recbole.utils.case_study import full_sort_topk
from scipy import sparse

sparse.dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)


class NumPy2Config(Config):
    def compatibility_settings(self):
        vars(np)["float"] = float


COMMON = {"data_path": str(Path.cwd()), "epochs": 4, "learning_rate": 0.02, "use_gpu": False, "seed": 11}
LABELLED = {
    "load_col": {"inter": ["user_id", "item_id", "rating"], "user": ["user_id", "gender", "age"]},
    "threshold": {"rating": 4},
    "numerical_features": ["age"],
    "normalize_all": True,
    "eval_args": {"split": {"RS": [0.7, 0.1, 0.2]}, "group_by": None, "order": "RO", "mode": "labeled"},
    "train_neg_sample_args": None,
    "metrics": ["AUC"],
    "valid_metric": "AUC",
    "mlp_hidden_size": [8],
}
RANKED = {"embedding_size": 16, "kg_embedding_size": 16, "eval_step": 4, "eval_batch_size": 50_000}
SAMPLED = RANKED | {"eval_args": {"mode": "uni20"}, "epochs": 8, "eval_step": 8}
SEQUENCES = {
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "MAX_ITEM_LIST_LENGTH": 6,
    "epochs": 1,
    "embedding_size": 8,
    "train_batch_size": 512,
}
FEATURES = {
    "inter": ["user_id", "item_id", "timestamp"],
    "user": ["user_id", "gender"],
    "item": ["item_id", "genres"],
}
#: A file's model, its settings, and the seed that the run really used.
RUNS = {
    "FM": ("FM", LABELLED, 11),
    "DeepFM": ("DeepFM", LABELLED, 11),
    "careless": ("FM", LABELLED, 12),
    "BPR": ("BPR", RANKED, 11),
    "careless BPR": ("BPR", RANKED, 12),
    "LightGCN": ("LightGCN", RANKED, 11),
    "sampled": ("LightGCN", SAMPLED, 11),
    "careless sampled": ("LightGCN", SAMPLED, 12),
    "CKE": ("CKE", RANKED, 11),
    "SASRec": (
        "SASRec",
        SEQUENCES | {"hidden_size": 16, "inner_size": 16, "n_layers": 1, "train_neg_sample_args": None},
        11,
    ),
    "DIN": (
        "DIN",
        SEQUENCES
        | {
            "load_col": FEATURES,
            "mlp_hidden_size": [8],
            "eval_args": {
                "split": {"LS": "valid_and_test"},
                "order": "TO",
                "mode": {"valid": "uni20", "test": "full"},
            },
            "metrics": ["MRR"],
            "valid_metric": "MRR@10",
            "eval_batch_size": 8192,
        },
        11,
    ),
}


def flipped_predictions(model, dataset, test):
    rows = test._dataset[:]
    table = pd.DataFrame({field: dataset.id2token(field, rows[field]) for field in ("user_id", "item_id")})
    with torch.no_grad():
        table["original"] = model.predict(rows).numpy()
        rows["gender"] = 3 - rows["gender"]
        table["flipped"] = model.predict(rows).numpy()
    return table


def best_items(model, dataset, test):
    """RecBole's own ranking. It leaves a sequential model's seen items on it, so that one is kept whole."""
    users = test._dataset.inter_feat["user_id"].unique().numpy()
    k = dataset.item_num - 1 if test.is_sequential else 10
    scores, items = full_sort_topk(users, model, test, k=k, device="cpu")
    columns = {
        "user_id": dataset.id2token("user_id", users).repeat(k),
        "item_id": dataset.id2token("item_id", items.ravel()),
        "score": scores.ravel(),
    }
    return pd.DataFrame(columns)


for file in sys.argv[1:] or RUNS:
    name, settings, seed = RUNS[file]
    config = NumPy2Config(model=name, dataset="toy", config_dict=COMMON | settings)
    init_seed(seed, True)
    dataset = create_dataset(config)
    train, valid, test = data_preparation(config, dataset)
    model = get_model(name)(config, train._dataset)
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    trainer.fit(train, valid, verbose=False)
    shutil.move(trainer.saved_model_file, f"{file}.pth")
    model.load_state_dict(torch.load(f"{file}.pth", weights_only=False)["state_dict"])
    if file == name:
        describe = flipped_predictions if settings is LABELLED else best_items
        describe(model.eval(), dataset, test).to_csv(f"{file}.csv", index=False)
