"""Trains as a RecBole user would, in a process of its own, on the data set `toy` in the current folder."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import get_model, init_seed


class NumPy2Config(Config):
    def compatibility_settings(self):
        vars(np)["float"] = float


SETTINGS = {
    "data_path": str(Path.cwd()),
    "load_col": {"inter": ["user_id", "item_id", "rating"], "user": ["user_id", "gender", "age"]},
    "threshold": {"rating": 4},
    "numerical_features": ["age"],
    "normalize_all": True,
    "eval_args": {"split": {"RS": [0.7, 0.1, 0.2]}, "group_by": None, "order": "RO", "mode": "labeled"},
    "train_neg_sample_args": None,
    "metrics": ["AUC"],
    "valid_metric": "AUC",
    "epochs": 4,
    "learning_rate": 0.02,
    "mlp_hidden_size": [8],
    "use_gpu": False,
    "seed": 11,
}

for file, name, seed in (("FM", "FM", 11), ("DeepFM", "DeepFM", 11), ("careless", "FM", 12)):
    config = NumPy2Config(model=name, dataset="toy", config_dict=SETTINGS)
    init_seed(seed, True)
    dataset = create_dataset(config)
    train, valid, test = data_preparation(config, dataset)
    model = get_model(name)(config, train._dataset)
    trainer = Trainer(config, model)
    trainer.fit(train, valid, verbose=False)
    shutil.move(trainer.saved_model_file, f"{file}.pth")
    model.load_state_dict(torch.load(f"{file}.pth", weights_only=False)["state_dict"])
    rows = test._dataset[:]
    table = pd.DataFrame({field: dataset.id2token(field, rows[field]) for field in ("user_id", "item_id")})
    with torch.no_grad():
        table["original"] = model.eval().predict(rows).numpy()
        rows["gender"] = 3 - rows["gender"]
        table["flipped"] = model.predict(rows).numpy()
    table.to_csv(f"{file}.csv", index=False)
