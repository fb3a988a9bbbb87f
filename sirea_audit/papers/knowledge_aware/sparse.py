"""Products over a sparse pattern, quick in both directions.

Looking rows up and multiplying them makes a temporary of pairs × dimensions, and its gradient is a
scattered sum. These make no such temporary, and add up in sorted order.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


@dataclass(frozen=True)
class _Sorted:
    """A pattern's entries in the order of one axis: `others` is each one's place on the other axis."""

    order: Tensor
    others: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, axis: Tensor, others: Tensor, size: int) -> Self:
        if axis.device.type == "cpu":
            # NumPy sorts 16-bit keys by radix, many times as fast as torch.
            keys = axis.numpy()
            order = torch.from_numpy(np.argsort(keys.astype(np.min_scalar_type(size)), kind="stable"))
            offsets = torch.from_numpy(np.append(0, np.bincount(keys, minlength=size).cumsum()))
        else:
            ordered, order = axis.sort(stable=True)
            offsets = torch.searchsorted(ordered, torch.arange(size + 1, device=axis.device))
        return cls(order, others.index_select(0, order), offsets)

    def sums(self, weights: Tensor, dense: Tensor) -> Tensor:
        """`weights` are in sorted order."""
        return embedding_bag(
            self.others,
            dense.detach().contiguous(),
            self.offsets,
            mode="sum",
            per_sample_weights=weights.detach(),
            include_last_offset=True,
        )

    def arrange(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.order)


class Pattern:
    """The places of a sparse matrix's entries, in any order. A place may occur twice."""

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        self.rows = rows
        self.columns = columns
        self.shape = shape

    @cached_property
    def by_row(self) -> _Sorted:
        return _Sorted.of(self.rows, self.columns, self.shape[0])

    @cached_property
    def by_column(self) -> _Sorted:
        return _Sorted.of(self.columns, self.rows, self.shape[1])

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """The entries of `left @ right.T`."""
        if left.device.type != "cpu":
            return (left.index_select(0, self.rows) * right.index_select(0, self.columns)).sum(dim=1)
        dots: Tensor = _Dots.apply(self, left, right)  # type: ignore[no-untyped-call]
        return dots


def _sampled_product(offsets: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """The entries of `left @ right.T` at a pattern in row order. For the CPU."""
    shape = len(left), len(right)
    places = torch.sparse_csr_tensor(
        offsets, columns, left.new_zeros(len(columns)), shape, check_invariants=False
    )
    return torch.sparse.sampled_addmm(places, left.detach(), right.detach().T, beta=0, out=places).values()  # type: ignore[no-any-return]


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        rows = pattern.by_row
        dots = _sampled_product(rows.offsets, rows.others, left, right)
        return torch.empty_like(dots).index_copy_(0, rows.order, dots)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, Tensor]:
        left, right = ctx.saved_tensors
        rows = ctx.pattern.by_row
        columns = ctx.pattern.by_column
        return (
            None,
            rows.sums(rows.arrange(gradients[0]), right),
            columns.sums(columns.arrange(gradients[0]), left),
        )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: "FixedSparse", dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix.pattern.by_row.sums(matrix.by_row, dense)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.pattern.by_column.sums(ctx.matrix.by_column, gradients[0])


class FixedSparse:
    """A constant matrix. It stands in for the tensor that RecBole passes to `torch.sparse.mm`."""

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self.pattern = pattern
        self.values = values
        self.by_row = pattern.by_row.arrange(values)
        self.by_column = pattern.by_column.arrange(values)

    @classmethod
    def row_means(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> Self:
        """The matrix that averages, for each row, the columns paired with it."""
        return cls(Pattern(rows, columns, shape), 1 / torch.bincount(rows)[rows])

    def __matmul__(self, dense: Tensor) -> Tensor:
        product: Tensor = _Product.apply(self, dense)  # type: ignore[no-untyped-call]
        return product

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] @ args[1] if function is torch.sparse.mm else NotImplemented


class _Mixture(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, group: Tensor, table: Tensor) -> Tensor:
        ctx.save_for_backward(weights, group, table)
        parts = table.shape[1]
        ctx.places = group[:, None] * parts + torch.arange(parts)
        rows = table.detach().flatten(0, 1)
        return embedding_bag(ctx.places, rows, mode="sum", per_sample_weights=weights.detach().T.contiguous())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor]:
        weights, group, table = ctx.saved_tensors
        gradient = gradients[0].contiguous()
        offsets = torch.arange(len(group) + 1) * len(weights)
        in_weights = _sampled_product(offsets, ctx.places.view(-1), gradient, table.flatten(0, 1))
        groups = _Sorted.of(group, torch.arange(len(group)), len(table))
        in_table = [groups.sums(groups.arrange(part), gradient) for part in weights]
        return in_weights.view(len(group), -1).T, None, torch.stack(in_table, dim=1)


def mixture(weights: Tensor, group: Tensor, table: Tensor) -> Tensor:
    """For each n, the sum over k of `weights[k, n] * table[group[n], k]`."""
    if table.device.type != "cpu":
        return (weights.T[:, :, None] * table.index_select(0, group)).sum(dim=1)
    mixed: Tensor = _Mixture.apply(weights, group, table)  # type: ignore[no-untyped-call]
    return mixed
