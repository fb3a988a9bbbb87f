"""Frozen instance curves, on which any model can be scored from all or part of the instances."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypedDict

import numpy as np
import pandas as pd
from scipy import sparse

from sirea_audit.arrays import FloatArray, IntArray
from sirea_audit.errors import InputError, examples, user_examples
from sirea_audit.irt.calibrated import calibrated_ability, expected_scores
from sirea_audit.irt.responses import (
    Labels,
    Responses,
    ResponsesLike,
    is_arrow_frame,
    read_responses,
    row_name,
)
from sirea_audit.runtime.cache import content_key
from sirea_audit.runtime.files import PathLike, parse, read_versioned_json, write_atomically
from sirea_audit.stats import Estimate

FORMAT = 1
_REMEDY = "Make it again with fit_irt(responses).calibration.save(path)."


class _CalibrationFile(TypedDict):
    settings: dict[str, str]
    id_names: list[str | None]
    ids: list[list[str]]
    users: list[int] | None
    intercept: list[float]
    slope: list[float]


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """One rising curve an instance, with which to score any model from all or part of the instances.

    It comes from `IRTFit.calibration`, `SituationResult.calibration` or `Calibration.load`.

    Attributes:
        settings: Free text that is saved with the curves, such as the task and the flip.

    Examples:
        >>> from sirea_audit import fit_irt, simulate
        >>> sts = simulate(models=5, instances=200).responses
        >>> calibration = fit_irt(sts).calibration
        >>> calibration
        Calibration(200 instances, settings={})
    """

    _index: pd.Index
    _intercept: FloatArray
    _slope: FloatArray
    _users: IntArray | None
    settings: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Calibration({len(self._index):,} instances, settings={dict(self.settings)})"

    @cached_property
    def instances(self) -> pd.Index:
        """The labels of the fitted rows, as text."""
        return _as_text(self._index)

    def score(self, responses: ResponsesLike, *, users: "Labels | None" = None) -> Mapping[str, Estimate]:
        """Each model's calibrated ability, with its interval.

        Args:
            responses: Scores on any of the instances, a column a model. Rows are matched by index, as text.
            users: One label a row, by which to cluster the intervals.

        Examples:
            >>> from_half = calibration.score(sts.iloc[::2])["model_0"]
            >>> bool(from_half.lower < sts["model_0"].mean() < from_half.upper)
            True
        """
        data = read_responses(responses, users)
        data.check_scores()
        positions = self._positions(responses, data)
        clusters = self._clusters(positions, data.users)
        # Without the users of the unscored rows, their correlation is unknown.
        cautious = self._users is None and data.users is not None
        return {
            model: calibrated_ability(
                self._spread(scores, positions), self._intercept, self._slope, clusters, cautious=cautious
            )
            for model, scores in zip(data.models, data.scores, strict=True)
        }

    def worst_instances(self, responses: ResponsesLike, *, n: int = 10) -> pd.DataFrame:
        """The instances where one model falls furthest below what its ability predicts.

        Args:
            responses: One model's scores.
            n: The most instances to give.

        Examples:
            >>> list(calibration.worst_instances(sts["model_0"], n=3))
            ['sts', 'expected_sts', 'shortfall']
        """
        data = read_responses(responses)
        data.check_scores()
        if len(data.models) != 1:
            raise InputError(
                f"worst_instances takes one model's responses, and got {examples(data.models)}. "
                "Pass one column."
            )
        if n < 1:
            raise InputError(f"n is {n}. Ask for at least one instance.")
        positions = self._positions(responses, data)
        scores = data.scores[0]
        expected = expected_scores(self._spread(scores, positions), self._intercept, self._slope)[positions]
        table = pd.DataFrame(
            {"sts": scores, "expected_sts": expected, "shortfall": expected - scores}, index=data.index
        )
        return table[table["shortfall"] > 0].nlargest(n, "shortfall")

    def save(self, path: PathLike) -> None:
        """Write the calibration as JSON. An earlier file stays whole if the write fails.

        Args:
            path: The file. It will hold the instances' ids, so treat it as user data.

        Examples:
            >>> calibration.save("calibration.json")
        """
        index = self.instances
        content: _CalibrationFile = {
            "settings": {str(key): str(value) for key, value in self.settings.items()},
            "id_names": [None if name is None else str(name) for name in index.names],
            "ids": [index.get_level_values(level).tolist() for level in range(index.nlevels)],
            "users": None if self._users is None else self._users.tolist(),
            "intercept": self._intercept.tolist(),
            "slope": self._slope.tolist(),
        }
        header = {"format": FORMAT, "kind": "calibration", "checksum": content_key(content)}
        write_atomically(path, json.dumps({**header, **content}) + "\n")

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a saved calibration. One that is damaged or edited is refused.

        Args:
            path: A file written by `save`.

        Examples:
            >>> calibration.save("calibration.json")
            >>> len(Calibration.load("calibration.json").instances)
            200
        """
        stored = read_versioned_json(path, what="calibration", newest=FORMAT, remedy=_REMEDY)
        if stored.get("kind") != "calibration":
            raise InputError(f"{path}: this is another kind of file, not a calibration. {_REMEDY}")
        content = parse(stored, _CalibrationFile, fault=f"{path}: the calibration is damaged", remedy=_REMEDY)
        if stored.get("checksum") != content_key(content):
            raise InputError(f"{path}: the calibration is damaged: its checksum is wrong. {_REMEDY}")
        users = None if content["users"] is None else np.array(content["users"])
        index = _from_levels(content["ids"], content["id_names"])
        return cls(
            index, np.array(content["intercept"]), np.array(content["slope"]), users, content["settings"]
        )

    def _spread(self, scores: FloatArray, positions: IntArray) -> FloatArray:
        everywhere = np.full(len(self._index), np.nan)
        everywhere[positions] = scores
        return everywhere

    def _positions(self, responses: ResponsesLike, data: Responses) -> IntArray:
        """Where each row of the responses is among the instances."""
        is_frame = isinstance(responses, pd.DataFrame | pd.Series) or is_arrow_frame(responses)
        if not is_frame and data.index.names == [None]:  # An array, or a file with no ids.
            if len(data.index) != len(self._index):
                raise InputError(
                    f"the array has {len(data.index):,} rows, and the calibration {len(self._index):,} "
                    "instances. To score a part, pass a DataFrame whose index names the instances."
                )
            return np.arange(len(self._index))
        known = self.instances
        given = _as_text(data.index)
        if isinstance(given, pd.MultiIndex) and None not in given.names and {*given.names} == {*known.names}:
            given = given.reorder_levels(list(known.names))
        names = zip(given.names, known.names, strict=False)
        if given.nlevels != known.nlevels or any(None not in pair and len({*pair}) > 1 for pair in names):
            raise InputError(
                f"the responses are indexed by {list(given.names)}, and the calibration by "
                f"{list(known.names)}. Index the responses as the fitted matrix was."
            )
        if given.equals(known):
            return np.arange(len(known))
        for index, owner in ((known, "calibration"), (given, "responses")):
            if index.has_duplicates:
                raise InputError(
                    f"{row_name(index, int(index.duplicated().argmax()))} occurs more than once in the "
                    f"{owner}, so rows cannot be matched. Give each instance its own label."
                )
        positions: IntArray = known.get_indexer(given)
        unknown = positions < 0
        if unknown.any():
            raise InputError(
                f"{unknown.sum():,} rows are not instances of the calibration: "
                f"{user_examples(given[unknown])}. "
                f"Its own look like {user_examples(known)}. Use the same split, or calibrate again."
            )
        return positions

    def _clusters(self, positions: IntArray, users: IntArray | None) -> IntArray | None:
        """Two instances share a cluster if either the fit or this call gave them the same user."""
        if users is None:
            return self._users
        fitted = np.arange(len(self._index)) if self._users is None else self._users
        first = int(fitted.max()) + 1
        size = first + int(users.max()) + 1
        links = sparse.coo_array(
            (np.ones(len(users)), (fitted[positions], first + users)), shape=(size, size)
        )
        clusters: IntArray = sparse.csgraph.connected_components(links, directed=False)[1][fitted]
        return clusters


def _as_text(index: pd.Index) -> pd.Index:
    levels = [index.get_level_values(level).astype(str) for level in range(index.nlevels)]
    return _from_levels(levels, [None if name is None else str(name) for name in index.names])


def _from_levels(levels: list[Any], names: list[str | None]) -> pd.Index:
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    single: pd.Index = pd.Index(levels[0], name=names[0])
    return single
