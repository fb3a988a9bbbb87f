"""How a result shows itself in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from html import escape

import pandas as pd


class Tabular(ABC):
    """A heading over the result's table, and any `warnings` that it has."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    @abstractmethod
    def heading(self) -> str: ...

    def __repr__(self) -> str:
        table = self.to_frame().to_string(index=False, float_format="{:.4f}".format, max_rows=60)
        return "\n".join(
            [self.heading(), table, *(f"warning: {text}" for text in getattr(self, "warnings", ()))]
        )

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(index=False, float_format="{:.4f}".format, max_rows=60)
        table += "".join(f"<p>Warning: {escape(text)}</p>" for text in getattr(self, "warnings", ()))
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self.heading())}</p>{table}</div>'
