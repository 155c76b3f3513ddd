"""Operations on tiles: small, contiguous float32 matrices in flat arrays. Column counts are multiples of `LANES`."""

import numpy as np

from cswcommon.simd import LANES, kernel, load, round_up_to_lanes, splat, store, transpose_block

_UNROLLED_ROWS = 4  # `multiply_matrices` has an accumulator for each.


@kernel
def load_tile(array: np.ndarray, start: int, stride: int, tile: np.ndarray, row_count: int, column_count: int) -> None:
    """Fill the contiguous `tile` (row_count, column_count) from `array`, where its rows are `stride` apart."""
    for row in range(row_count):
        for column in range(0, column_count, LANES):
            store(tile, row * column_count + column, load(array, start + row * stride + column))


@kernel
def store_tile(tile: np.ndarray, array: np.ndarray, start: int, stride: int, row_count: int, column_count: int) -> None:
    """Copy the contiguous `tile` (row_count, column_count) into `array`, where its rows are `stride` apart."""
    for row in range(row_count):
        for column in range(0, column_count, LANES):
            store(array, start + row * stride + column, load(tile, row * column_count + column))


@kernel
def transpose_tile(tile: np.ndarray, transposed: np.ndarray, row_count: int, column_count: int) -> None:
    """Transpose `tile` (row_count, column_count), padding its rows to `LANES` with stale values that get no weight."""
    padded_row_count = round_up_to_lanes(row_count)
    for row in range(0, row_count, LANES):
        for column in range(0, column_count, LANES):
            target_start = column * padded_row_count + row
            transpose_block(tile, row * column_count + column, column_count, transposed, target_start, padded_row_count)


@kernel
def multiply_matrices(
    left: np.ndarray,
    row_stride: int,
    inner_stride: int,
    right: np.ndarray,
    product: np.ndarray,
    row_count: int,
    inner_size: int,
    column_count: int,
) -> None:
    """Set `product` (row_count, column_count) to `left` times the contiguous `right` (inner_size, column_count).

    Element (i, k) of `left` is at `i * row_stride + k * inner_stride`, so swapping the strides transposes it.
    Rows are written up to a multiple of `_UNROLLED_ROWS`.
    """
    for row in range(0, row_count, _UNROLLED_ROWS):
        for column in range(0, column_count, LANES):
            sum_0 = sum_1 = sum_2 = sum_3 = splat(0)
            for inner in range(inner_size):
                right_values = load(right, inner * column_count + column)
                left_index = row * row_stride + inner * inner_stride
                # An unsigned index spares numba's check for negative ones.
                sum_0 += right_values * left[np.uint64(left_index)]
                sum_1 += right_values * left[np.uint64(left_index + row_stride)]
                sum_2 += right_values * left[np.uint64(left_index + 2 * row_stride)]
                sum_3 += right_values * left[np.uint64(left_index + 3 * row_stride)]
            store(product, row * column_count + column, sum_0)
            store(product, (row + 1) * column_count + column, sum_1)
            store(product, (row + 2) * column_count + column, sum_2)
            store(product, (row + 3) * column_count + column, sum_3)
