"""The settings that determine the generated rows, and the parsers of their options."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from cswcommon.errors import UserError
from cswcommon.languages import find_matching_codes
from cswcommon.shards import RowKind
from cswgen.augmentation.dictionary import MAX_HOPS
from cswgen.augmentation.noise import NOISE_PROBABILITIES

DEFAULT_RATE = (0.05, 0.4)
_HELD_OUT_RATE = (0.15, 0.15)  # The rate of the True Bilingual NMT paper's test sets.
_MAX_VARIANTS = 256
_MIN_SWEEP_RATE = 0.01  # A sweep's row kind names its rate in whole percent.
# By default, variants * records is about this many mixed sentences, within the limit on variants.
_DEFAULT_MIXTURE_COUNT = 400_000
_MAX_DEFAULT_VARIANTS = 16


@dataclass(frozen=True)
class GenerationConfig:
    """The options of `cswgen generate` that affect the rows. The field names are keys of the manifest's `settings`."""

    kinds: tuple[RowKind, ...]
    rate: tuple[float, float] = DEFAULT_RATE  # The range of each sentence's fraction of switched words.
    variants: int | None = 1  # Mixtures of each record. None gives a single one, which is used in every epoch.
    seed: int = 0
    substitution: float = 0.9  # The probability that a word with a dictionary entry is replaced.
    hops: int = MAX_HOPS
    matrix: tuple[str, float] | None = None  # A language, and the probability that it is the matrix language.
    cohesion: float | None = None
    noise: tuple[str, ...] | None = None  # Keys of NOISE_PROBABILITIES. None enables all.
    sweep: tuple[float, ...] | None = None  # The rates of additional switched test rows.
    stripped: bool | None = None  # Whether to add the switched test rows without case, accents and punctuation.

    def __post_init__(self) -> None:
        _check_range("--substitution", self.substitution, 0, 1)
        _check_range("--hops", self.hops, 1, MAX_HOPS)
        _check_range("--variants", self.variants, 1, _MAX_VARIANTS)
        _check_range("--cohesion", self.cohesion, -1, 1)
        for name in self.noise or ():
            if name not in NOISE_PROBABILITIES:
                raise UserError(f"--noise has the unknown type {name!r}. Choose from {', '.join(NOISE_PROBABILITIES)}.")

    def resolve_for_split(self, split: str) -> "GenerationConfig":
        """Return the config of `split`. Options can add test rows but change no held-out row, so scores compare."""
        if split == "train":
            return replace(self, sweep=None, stripped=None)
        held_out_config = GenerationConfig((RowKind.PARALLEL, RowKind.SWITCHED), _HELD_OUT_RATE, variants=None)
        if split == "test":
            return replace(held_out_config, sweep=self.sweep, stripped=self.stripped)
        return held_out_config


def _check_range(option: str, value: float | None, minimum: float, maximum: float) -> None:
    """Raise UserError if the `value` of `option` is set and outside [minimum, maximum]."""
    if value is not None and not minimum <= value <= maximum:
        raise UserError(f"{option} must be in [{minimum}, {maximum}], got {value}.")


def choose_variant_count(record_count: int) -> int:
    """Return the default `variants`. A small corpus is trained on for many epochs, and each gains from a new one."""
    variant_count = round(_DEFAULT_MIXTURE_COUNT / max(record_count, 1))
    return max(1, min(_MAX_DEFAULT_VARIANTS, variant_count))


def parse_list(items: str | Sequence | None) -> tuple[str, ...] | None:
    """Return the stripped items of a comma-separated string or of a sequence, or None if there are none."""
    if isinstance(items, str):
        items = items.split(",")
    return tuple(str(item).strip() for item in items or ()) or None


def parse_rate(rate: str | float | Sequence[float] | None) -> tuple[float, float]:
    """Return the (minimum, maximum) of `--rate`, given as a number, `LOW:HIGH`, a pair, or None for the default."""
    if rate is None:
        return DEFAULT_RATE
    items = rate if isinstance(rate, list | tuple) else str(rate).split(":")
    try:
        bounds = [float(item) for item in items]
    except ValueError:
        bounds = []
    if len(bounds) not in (1, 2) or not 0 < bounds[0] <= bounds[-1] <= 1:
        raise UserError(f"--rate must be a number or an ascending range in (0, 1], like 0.15 or 0.05:0.4, got {rate}.")
    return bounds[0], bounds[-1]


def parse_sweep(sweep: str | Sequence[float] | None) -> tuple[float, ...] | None:
    """Return the sorted, distinct rates of `--sweep`, rounded to whole percent, or None if there are none."""
    message = f"--sweep must be a list of rates in [{_MIN_SWEEP_RATE}, 1], like 0.05,0.3,0.5, got {sweep}."
    try:
        rates = [float(item) for item in parse_list(sweep) or ()]
    except ValueError as error:
        raise UserError(message) from error
    if not all(_MIN_SWEEP_RATE <= rate <= 1 for rate in rates):
        raise UserError(message)
    return tuple(sorted({round(rate, 2) for rate in rates})) or None


def parse_matrix(matrix: str | None, languages: Collection[str]) -> tuple[str, float] | None:
    """Return the (language, probability) of `--matrix LANG[=SHARE]`, where LANG must match one of `languages`."""
    if matrix is None:
        return None
    code, _, share = matrix.partition("=")
    share = share or "1"
    matching_languages = find_matching_codes(code, languages)
    is_decimal = share.replace(".", "", 1).isdecimal()
    if len(matching_languages) != 1 or not is_decimal or float(share) > 1:
        raise UserError(
            f"--matrix must be one of {', '.join(sorted(languages))}, optionally with a share in [0, 1] like =0.8, "
            f"got {matrix}."
        )
    return matching_languages[0], float(share)
