"""Every training setting. Field names are the documented `section.key` names, and are stored in checkpoints.

`training.auto_config` chooses the settings marked "automatic" unless the user overrides them.
"""

import tomllib
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from cswcommon import languages
from cswcommon.errors import UserError
from cswcommon.languages import Direction

MAX_POSITIONS = 1024
MAX_SENTENCE_TOKENS = MAX_POSITIONS - 2  # A language tag and EOS take the other two positions.
BUDGET_SETTINGS = ("train.max_steps", "train.max_tokens", "train.max_minutes")

type ConfigOverrides = dict[str, Any]  # Values by `section.key`.
type TagScheme = Literal["target", "true-bilingual", "mrasp2"]

_PRESET_DEFAULTS = {"heads": 4, "norm": "pre", "positions": "sinusoidal", "embedding_norm": False}
_PRESET_SIZES: dict[str, dict[str, Any]] = {
    "tiny": {"encoder_layers": 4, "decoder_layers": 4, "width": 128, "feed_forward": 256},
    "quick": {"encoder_layers": 4, "decoder_layers": 2, "width": 128, "feed_forward": 256},
    "compact": {"encoder_layers": 4, "decoder_layers": 2, "width": 192, "feed_forward": 512},
    "small": {"encoder_layers": 6, "decoder_layers": 3, "width": 256, "feed_forward": 1024},
    "base": {"encoder_layers": 6, "decoder_layers": 6, "width": 512, "feed_forward": 2048, "heads": 8, "norm": "post"},
    "mrasp2": {
        "encoder_layers": 12,
        "decoder_layers": 12,
        "width": 1024,
        "feed_forward": 4096,
        "heads": 16,
        "positions": "learned",
        "embedding_norm": True,
    },
}
# A preset has the same values in every release.
PRESETS: dict[str, dict[str, Any]] = {name: _PRESET_DEFAULTS | sizes for name, sizes in _PRESET_SIZES.items()}


class ConfigSection(BaseModel):
    """An immutable table of settings that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelConfig(ConfigSection):
    """The architecture. `width` is the hidden size."""

    preset: str = "quick"  # automatic; it supplies the fields below
    encoder_layers: PositiveInt = 4
    decoder_layers: PositiveInt = 2
    width: PositiveInt = 128
    feed_forward: PositiveInt = 256
    heads: PositiveInt = 4
    norm: Literal["pre", "post"] = "pre"
    positions: Literal["sinusoidal", "learned"] = "sinusoidal"
    embedding_norm: bool = False
    tags: TagScheme = "target"

    @model_validator(mode="after")
    def _validate_width(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width must be even and a multiple of heads ({self.heads}), got {self.width}")
        return self


class SubwordConfig(ConfigSection):
    merges: NonNegativeInt = 4000  # automatic


class DataConfig(ConfigSection):
    """Sampling and augmentation. `KIND_share` is the fraction of groups that use rows of that kind in an epoch."""

    directions: tuple[str, ...] = ()  # As `source:target`. Empty selects every direction.
    temperature: PositiveFloat = 5
    switched_share: float = Field(default=0.6, ge=0, le=1)
    substituted_share: float = Field(default=0.4, ge=0, le=1)
    glossed_share: float = Field(default=0.6, ge=0, le=1)
    noisy_share: float = Field(default=0.1, ge=0, le=1)
    monolingual_share: float = Field(default=1, ge=0, le=1)
    placeholder_share: float = Field(default=0.03, ge=0, le=1)
    renamed_share: float | None = Field(default=None, ge=0, le=1)  # None: it increases with the epoch.
    min_length: NonNegativeInt = 1
    max_length: int = Field(default=256, ge=1, le=MAX_SENTENCE_TOKENS)
    shuffle_groups: PositiveInt = 32_000

    @field_validator("directions", mode="before")
    @classmethod
    def _parse_directions(cls, value: Any) -> Any:
        """Normalize `en-fr,fr-en`, or a list of directions, to sorted `source:target` strings."""
        items = value.split(",") if isinstance(value, str) else value
        if not isinstance(items, Iterable):
            return value  # pydantic reports the wrong type.
        return sorted({":".join(languages.parse_direction(str(item))) for item in items})

    @property
    def parsed_directions(self) -> list[Direction]:
        return [languages.parse_direction(direction) for direction in self.directions]

    def includes_direction(self, direction: Direction) -> bool:
        """Return whether `directions` selects `direction` for training."""
        return not self.directions or ":".join(direction) in self.directions


class LossConfig(ConfigSection):
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    alignment: Literal["contrastive", "cosine", "none"] = "contrastive"
    weight: NonNegativeFloat = 0.1  # automatic
    temperature: PositiveFloat = 0.1


class OptimizerConfig(ConfigSection):
    name: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 5e-3  # automatic
    schedule: Literal["linear", "inverse_sqrt"] = "linear"
    warmup_steps: PositiveInt | None = None  # None: a fraction of the budget.
    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.98, ge=0, lt=1)
    epsilon: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat = 0.05
    clip: NonNegativeFloat = 1  # The maximum gradient norm. 0 disables clipping.

    @model_validator(mode="after")
    def _validate_warmup(self) -> Self:
        if self.schedule == "inverse_sqrt" and self.warmup_steps is None:
            raise ValueError("the inverse_sqrt schedule needs warmup_steps")
        return self


class TrainConfig(ConfigSection):
    """The budget, the batch size and validation."""

    max_steps: PositiveInt | None = None  # automatic, if there is no other limit
    max_tokens: PositiveInt | None = None
    max_minutes: PositiveFloat | None = None
    seed: NonNegativeInt = 0
    init_from: str | None = None
    batch_tokens: PositiveInt = 2048  # automatic
    dropout: float | None = Field(default=None, ge=0, lt=1)  # None: it increases with the epoch.
    validate_every: PositiveInt | None = None
    validation_rows: PositiveInt = 1000
    patience: PositiveInt = 10
    average: PositiveInt = 3  # The number of validated checkpoints that are averaged at the end.


class MachineConfig(ConfigSection):
    """Execution settings. Unlike the other sections, they may change when a run is resumed."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    micro_batch_tokens: PositiveInt | None = None  # None: estimated from the model size and device memory.
    activation_checkpointing: bool = False
    fast_kernels: bool = True
    triton_kernels: bool = False  # Opt-in until it has run on a GPU.
    cuda_graphs: bool = True  # Applies only with `triton_kernels`.
    compile: bool = False
    loader_workers: NonNegativeInt | None = None  # None: chosen from the device and the CPU count.
    checkpoint_minutes: NonNegativeFloat = 2


class Config(ConfigSection):
    model: ModelConfig = ModelConfig()
    subwords: SubwordConfig = SubwordConfig()
    data: DataConfig = DataConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    train: TrainConfig = TrainConfig()
    machine: MachineConfig = MachineConfig()

    @classmethod
    def from_overrides(cls, overrides: ConfigOverrides) -> Self:
        """Return the defaults with the preset and then `overrides` applied. Raise `UserError` for a bad setting."""
        preset = overrides.get("model.preset", ModelConfig().preset)
        if not isinstance(preset, str) or preset not in PRESETS:
            raise UserError(f"Unknown preset {preset!r}. The presets are {', '.join(PRESETS)}.")
        known_names = cls().to_flat_dict()
        sections: dict[str, dict[str, Any]] = {"model": dict(PRESETS[preset])}
        for name, value in overrides.items():
            section, _, key = name.partition(".")
            if name not in known_names:
                alternatives = [known for known in known_names if known.startswith(f"{section}.")]
                raise UserError(
                    f"Unknown setting {name!r}. Choose from: {', '.join(alternatives or cls.model_fields)}."
                )
            sections.setdefault(section, {})[key] = value
        try:
            return cls.model_validate(sections)
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            suffix = f", got {overrides[location]!r}" if location in overrides else ""
            raise UserError(f"Bad setting {location}: {first_error['msg']}{suffix}.") from error

    def to_flat_dict(self) -> ConfigOverrides:
        """Return every setting by `section.key`, as JSON-compatible values."""
        return flatten_sections(self.model_dump(mode="json"))


def flatten_sections(sections: Mapping[str, Any]) -> ConfigOverrides:
    """Convert `{section: {key: value}}` to `{"section.key": value}`. Entries that are already flat are kept."""
    overrides: ConfigOverrides = {}
    for name, content in sections.items():
        if isinstance(content, Mapping):
            overrides |= {f"{name}.{key}": value for key, value in content.items()}
        else:
            overrides[name] = content
    return overrides


def parse_assignments(assignments: Iterable[str]) -> ConfigOverrides:
    """Parse `section.key=value` strings, where each value is a TOML literal or an unquoted string."""
    overrides: ConfigOverrides = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise UserError(f"--set needs SECTION.KEY=VALUE, like loss.weight=0.3, got {assignment!r}.")
        try:
            overrides[name.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[name.strip()] = value.strip()
    return overrides
