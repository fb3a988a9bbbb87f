"""A constant sparse matrix whose products are quick in both directions."""

from typing import Any

import torch
from torch import Tensor


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: "FixedSparse", dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix.rows @ dense

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.columns @ gradients[0].contiguous()


class FixedSparse:
    """Holds the transpose too, which torch would otherwise rebuild in every backward pass.

    It stands in for the tensor that RecBole passes to `torch.sparse.mm`.
    """

    def __init__(self, matrix: Tensor) -> None:
        self.entries = matrix.detach().coalesce()
        self.rows = self.entries.to_sparse_csr()
        self.columns = self.entries.t().coalesce().to_sparse_csr()

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> "FixedSparse":
        return cls(
            torch.sparse_coo_tensor(torch.stack([rows, columns]), values, shape, check_invariants=True)
        )

    @classmethod
    def row_means(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> "FixedSparse":
        """The matrix that averages, for each row, the columns paired with it."""
        return cls.of(rows, columns, 1 / torch.bincount(rows)[rows], shape)

    def __matmul__(self, dense: Tensor) -> Tensor:
        product: Tensor = _Product.apply(self, dense)  # type: ignore[no-untyped-call]
        return product

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] @ args[1] if function is torch.sparse.mm else NotImplemented
