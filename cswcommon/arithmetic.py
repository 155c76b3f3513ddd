"""Integer rounding."""


def ceil_divide(dividend: int, divisor: int) -> int:
    """Return `dividend / divisor`, rounded up."""
    return (dividend + divisor - 1) // divisor


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return ceil_divide(value, multiple) * multiple
