"""Computes `paper`'s 4 × 4 convolutions of stride 2 with a third of the multiplications (Lavin and Gray, 2016).

Over pairs of rows and of columns such a kernel is 2 × 2, so Winograd's F(7, 2) gives 7 × 7 outputs for 8 × 8 products.

Shapes: B samples. The fine grid has C channels, and the coarse one O. N counts all samples' tiles, and P is 8².
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TILE, POINTS = 7, 8
# It is faster only at this size. On a finer grid the data's transforms cancel the gain; on fewer tiles, the kernel's.
TILES, MIN_SAMPLES = 2, 16


class Downsampling(nn.Conv2d):
    def forward(self, fine: Tensor) -> Tensor:
        if not _use_winograd(fine, fine.shape[-1] // 2):
            return super().forward(fine)
        (spread, gather), samples = _transforms(), len(fine)
        points = _along_both_axes(spread, fine.permute(0, 2, 3, 1))
        points = points.view(samples, POINTS, TILES, 2, POINTS, TILES, 2, -1).permute(1, 4, 0, 2, 5, 3, 6, 7)
        products_PNO = points.reshape(POINTS**2, samples * TILES**2, -1) @ _transform_kernel(self.weight)
        products = products_PNO.view(POINTS, POINTS, samples, TILES, TILES, -1).permute(2, 0, 3, 1, 4, 5)
        return _along_both_axes(gather, products.flatten(1, 2).flatten(2, 3)).permute(0, 3, 1, 2)


class Upsampling(nn.ConvTranspose2d):
    """The transposed convolution: `Downsampling` with each step transposed."""

    def forward(self, coarse: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not _use_winograd(coarse, coarse.shape[-1]):
            return super().forward(coarse, output_size)
        (spread, gather), samples = _transforms(), len(coarse)
        products = _along_both_axes(gather.T, coarse.permute(0, 2, 3, 1))
        products = products.view(samples, POINTS, TILES, POINTS, TILES, -1).permute(1, 3, 0, 2, 4, 5)
        points = products.reshape(POINTS**2, samples * TILES**2, -1) @ _transform_kernel(self.weight).mT
        points = points.view(POINTS, POINTS, samples, TILES, TILES, 2, 2, -1).permute(2, 0, 3, 5, 1, 4, 6, 7)
        return _along_both_axes(spread.T, points.flatten(1, 3).flatten(2, 4)).permute(0, 3, 1, 2)


def _use_winograd(grid: Tensor, coarse_side: int) -> bool:
    """Returns whether Winograd is faster here. It is never used in bfloat16, where it would lose too many digits."""
    in_float32_on_a_cpu = grid.is_cpu and not torch.is_autocast_enabled("cpu")
    return in_float32_on_a_cpu and coarse_side == TILES * TILE and len(grid) >= MIN_SAMPLES


def _along_both_axes(matrix: Tensor, grid_BHWC: Tensor) -> Tensor:
    samples, _, width, channels = grid_BHWC.shape
    rows = matrix.expand(samples, -1, -1).bmm(grid_BHWC.flatten(2)).view(-1, width, channels)
    return matrix.expand(len(rows), -1, -1).bmm(rows).view(samples, len(matrix), len(matrix), channels)


def _transform_kernel(kernel_OC44: Tensor) -> Tensor:
    """Returns the kernel evaluated at the interpolation points, as (P, 4 C, O)."""
    taps = kernel_OC44.view(len(kernel_OC44), -1, 2, 2, 2, 2).permute(2, 4, 3, 5, 1, 0).reshape(4, -1)
    return (torch.kron(_powers(2), _powers(2)).float() @ taps).view(POINTS**2, -1, len(kernel_OC44))


def _transforms() -> tuple[Tensor, Tensor]:
    """Returns the input and output transforms for one axis: fine grid to tiles' points, products to coarse grid."""
    padded = F.pad(torch.eye(2 * TILES * TILE, dtype=torch.float64), (0, 0, 1, 1))
    by_tile = padded.unflatten(0, (-1, 2)).unfold(0, POINTS, TILE)
    spread = (by_tile @ _powers(POINTS).inverse()).permute(3, 0, 1, 2).flatten(0, 2)
    gather = torch.einsum("pi,tu->tipu", _powers(TILE), torch.eye(TILES, dtype=torch.float64))
    return spread.float(), gather.reshape(TILES * TILE, -1).float()


def _powers(terms: int) -> Tensor:
    """Returns the Vandermonde matrix of points spread evenly over the projective line, which keeps rounding small."""
    angles = torch.arange(POINTS, dtype=torch.float64)[:, None] * torch.pi / POINTS
    exponents = torch.arange(terms)
    return angles.sin() ** exponents * angles.cos() ** exponents.flip(0)
