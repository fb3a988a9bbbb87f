"""A repair as a file, and as something to apply to a model."""

import json
from dataclasses import dataclass
from typing import Any

from sirea_audit.data.dataset import Dataset
from sirea_audit.data.tables import is_table_source
from sirea_audit.errors import InputError
from sirea_audit.models.lists import StoredLists, with_lists_loaded
from sirea_audit.repairs.lifts import LiftTable
from sirea_audit.repairs.serving import repaired
from sirea_audit.runtime.files import PathLike, parse, read_versioned_json, to_jsonable

FORMAT = 1
_REMEDY = "Give the file that a repair saved, or fit the repair again."


@dataclass(frozen=True)
class Repair(LiftTable):
    """A table of lifts, from `load_repair`. It holds no user id, and applies to users whom it never saw.

    Examples:
        >>> from sirea_audit.repairs.lifts import Lift
        >>> lifts = Repair("score", 10, 10, (Lift("genres=horror", 0.5),), {"genres=horror": ("i2",)})
    """

    #: Whether the model recommends items that a user has seen, which must then be known so as not to be
    #: lifted.
    lists_seen_items: bool = False

    def apply(self, model: Any, data: Dataset | None = None) -> Any:
        """The model with these lifts. It is a model like any other.

        Args:
            model: The model that the repair was fitted on, or its saved lists.
            data: The users' attributes and training items. Saved lists need it, as does a model whose
                `recommend` returns items that a user has seen.

        Examples:
            >>> mended = lifts.apply(lambda pairs: [1.0] * len(pairs))
            >>> mended.score_catalogue(pd.DataFrame({"user_id": ["u1"]}), ["i1", "i2"]).tolist()
            [[1.0, 1.5]]
        """
        is_table = is_table_source(model)
        if data is not None:
            model = with_lists_loaded({"model": model}, data)[0]["model"]
        elif is_table or (self.reads if isinstance(model, StoredLists) else self.lists_seen_items):
            raise InputError("this repair needs the users and their training items. Call apply(model, data).")
        return repaired(self, "model", model, data)

    @property
    def reads(self) -> tuple[str, ...]:
        """The users' attributes that it reads."""
        return tuple(dict.fromkeys(attribute for lift in self.lifts for attribute in lift.by))

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, "kind": "repair", **to_jsonable(self)}, indent=1) + "\n"


def load_repair(path: PathLike) -> Repair:
    """Open a repair that was saved.

    Args:
        path: The file.

    Examples:
        >>> from pathlib import Path
        >>> from sirea_audit.repairs import Repair
        >>> _ = Path("repair.json").write_text(Repair("score", 10, 10, (), {}).to_json())
        >>> load_repair("repair.json").reads
        ()
    """
    stored = read_versioned_json(path, what="repair", newest=FORMAT, remedy=_REMEDY)
    if stored.get("kind") != "repair":
        raise InputError(f"{path}: this is another kind of file, not a repair. {_REMEDY}")
    return parse(stored, Repair, fault=f"{path}: the repair is damaged", remedy=_REMEDY)
