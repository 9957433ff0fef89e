"""Configs of the native parts and of the models that join them."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from .errors import InputError

# A model is saved in the oldest format that can hold it, which the most readers know.
NATIVE_FORMAT = 1
PRETRAINED_FORMAT = 2  # adds pretrained decoders and text encoders
CLASSICS_FORMAT = 3  # adds mixers other than full attention, and the baselines
FORMAT_VERSION = 4  # adds a latent with a meaning, editors and pretrained encoder-decoders
DEFAULT_MAX_LENGTH = 512

RECURRENCES = ("elman", "gru", "lstm")
ENCODER_MIXERS = ("attention", *RECURRENCES)
DEFAULT_WINDOWS = {"feedforward": 4, "convolution": 3, "code-only": 3}
MIXERS = (*ENCODER_MIXERS, *(f"{name}+attention" for name in RECURRENCES), *DEFAULT_WINDOWS)


class VersionedConfig(PreTrainedConfig):
    """Refuses checkpoints from a later format, whose weights it could misread."""

    format_version: int = NATIVE_FORMAT
    provenance: dict[str, Any] | None = None  # the fields of a `Provenance`
    training_summary: dict[str, Any] | None = None  # the fields of a `TrainingSummary`

    @property
    def reads_images(self) -> bool:
        return False

    @property
    def encoder_is_frozen(self) -> bool:
        return False

    @property
    def encoder_has_tokenizer(self) -> bool:
        """One of its own, other than the decoder's."""
        return False

    @property
    def attachments(self) -> list[str]:
        """The files of tensors that go with the model, besides its weights."""
        return []

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        if (version := config_dict.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise InputError(
                f"This checkpoint has format_version {version}, and this hf_textvae reads up to {FORMAT_VERSION}. "
                "Upgrade hf_textvae to open it."
            )
        return super().from_dict(config_dict, **kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing: models write their own code on saving, and the stock copier cannot follow its imports."""


class StackConfig(VersionedConfig):
    """Token embeddings and a stack of blocks."""

    mixers: ClassVar[tuple[str, ...]] = ENCODER_MIXERS

    vocab_size: int = 1000
    mixer: str = "attention"  # how a block's positions meet; the parts of "a+b" take turns
    hidden_size: int = 128
    num_hidden_layers: int = 2
    num_attention_heads: int = 4
    intermediate_size: int | None = None  # three times the width
    max_position_embeddings: int = DEFAULT_MAX_LENGTH
    rotary_base: float = 1000.0
    dropout: float = 0.0
    word_dropout: float = 0.0  # share of input tokens blanked in training
    bos_token_id: int = 0
    eos_token_id: int = 1
    pad_token_id: int = 2

    def __post_init__(self, **kwargs: Any) -> None:
        if self.hidden_size % (2 * self.num_attention_heads):
            raise InputError(
                f"`hidden_size` is {self.hidden_size}; rotary positions need a multiple of "
                f"{2 * self.num_attention_heads} for {self.num_attention_heads} heads."
            )
        if self.mixer not in self.mixers:
            raise InputError(f"`mixer` is {self.mixer!r}; choose one of {', '.join(self.mixers)}.")
        if "+" in self.mixer and self.num_hidden_layers < 2:
            raise InputError(f"The mixer {self.mixer} needs two layers or more, one for each of its parts.")
        if self.mixer != "attention":
            self.format_version = CLASSICS_FORMAT
        self.intermediate_size = self.intermediate_size or 3 * self.hidden_size
        super().__post_init__(**kwargs)


class TextEncoderConfig(StackConfig):
    """The native text encoder."""

    model_type = "textvae_encoder"

    embedding_size: int | None = None  # of a pretrained decoder's table, which it then shares and projects


class DecoderConfig(StackConfig):
    """The native decoder, which on its own is a language model."""

    model_type = "textvae_decoder"
    keys_to_ignore_at_inference = ["cache"]

    mixers: ClassVar[tuple[str, ...]] = MIXERS

    window: int = 0  # tokens that a block reads, its own included; 0 is all, or a convolution's usual number
    dilation: int = 2  # each block of convolutions spaces its tokens this many times wider than the one below
    add_cross_attention: bool = False
    tie_word_embeddings: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        if self.window < 0 or self.dilation < 1:
            raise InputError("`window` must be 0 or more, and `dilation` 1 or more.")
        self.window = self.window or DEFAULT_WINDOWS.get(self.mixer, 0)
        if self.window:
            self.format_version = CLASSICS_FORMAT
        super().__post_init__(**kwargs)


class PixelEncoderConfig(VersionedConfig):
    """A small convolutional network; each stage halves the picture's side."""

    model_type = "textvae_pixel_encoder"
    num_channels: ClassVar[int] = 3

    image_size: int = 64
    hidden_sizes: list[int] | tuple[int, ...] = (16, 32, 64, 128)


def is_image_config(config: PreTrainedConfig) -> bool:
    return hasattr(config, "num_channels")


class CompositeConfig(VersionedConfig):
    """A decoder, given as a config or a dict: the native one, or that of any causal language model."""

    # Only defaults: `_own_copy` builds the children, so that a checkpoint's own code needs nothing registered.
    sub_configs_defaults = {"decoder": SubConfigSpec(DecoderConfig)}
    keys_to_ignore_at_inference = ["cache"]

    decoder: Any = None
    tie_word_embeddings: bool = True
    dropout: float = 0.0  # these two are for a pretrained decoder, whose config has no place for them
    word_dropout: float = 0.0

    def __post_init__(self, **kwargs: Any) -> None:
        self.decoder = _own_copy(self.decoder, DecoderConfig)
        self.format_version = max(self.format_version, _format_of(self.decoder))
        super().__post_init__(**kwargs)

    @property
    def code_size(self) -> int:
        """A code holds one vector for each block and one for the head."""
        return int((self.decoder.num_hidden_layers + 1) * self.decoder.hidden_size)


class PretrainedLMConfig(CompositeConfig):
    """A pretrained decoder on its own."""

    model_type = "textvae_pretrained_lm"


class SourceConditionedConfig(CompositeConfig):
    """Of a model that writes from an image or another text."""

    is_encoder_decoder: bool = True
    by_sentence: bool = False  # it was trained to translate single sentences, so longer texts are split
    sentence_openers: list[str] | None = None  # words that start one even where the full stop before was left out
    confidence: dict[str, Any] | None = None  # the fields of a `ConfidenceScale`
    consensus: str | None = None  # the file of a `Consensus`

    @property
    def attachments(self) -> list[str]:
        return [file for file in ((self.confidence or {}).get("file"), self.consensus) if file]


class PretrainedSeq2SeqConfig(SourceConditionedConfig):
    """A pretrained encoder-decoder. `decoder` is the config of all of it."""

    model_type = "textvae_pretrained_seq2seq"

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.format_version = FORMAT_VERSION
        self.decoder_start_token_id = getattr(self.decoder, "decoder_start_token_id", None)

    @property
    def encoder_has_tokenizer(self) -> bool:
        """The two sides mark the start and end of a text differently, and Marian's split words differently too."""
        return True

    def get_text_config(self, decoder: bool | None = None, encoder: bool | None = None) -> PreTrainedConfig:
        """Caches are sized by this, and the two stacks may differ in depth."""
        return self.decoder.get_text_config(decoder=decoder, encoder=encoder)


class EncoderDecoderBaseConfig(CompositeConfig):
    """An encoder and a decoder."""

    sub_configs_defaults = {"encoder": SubConfigSpec(TextEncoderConfig), "decoder": SubConfigSpec(DecoderConfig)}
    native_encoders: ClassVar[tuple[type[VersionedConfig], ...]] = (TextEncoderConfig,)

    encoder: Any = None
    frozen_encoder: bool = True  # if it is pretrained; its features can then be cached

    def __post_init__(self, **kwargs: Any) -> None:
        self.encoder = _own_copy(self.encoder, *self.native_encoders)
        self.format_version = max(self.format_version, _format_of(self.encoder))
        super().__post_init__(**kwargs)

    @property
    def reads_images(self) -> bool:
        return is_image_config(self.encoder)

    @property
    def encoder_is_frozen(self) -> bool:
        return self.frozen_encoder and not isinstance(self.encoder, VersionedConfig)

    @property
    def encoder_has_tokenizer(self) -> bool:
        return not (self.reads_images or isinstance(self.encoder, VersionedConfig))


def _format_of(part: PreTrainedConfig) -> int:
    return getattr(part, "format_version", NATIVE_FORMAT if is_image_config(part) else PRETRAINED_FORMAT)


def _own_copy(part: PreTrainedConfig | dict[str, Any] | None, *native: type[VersionedConfig]) -> PreTrainedConfig:
    """The first of the `native` classes is the default."""
    # A parent resets the attention setting of its children, which would strip the masks of a live model.
    values = part.to_dict() if isinstance(part, PreTrainedConfig) else dict(part or {})
    values.pop("_name_or_path", None)
    model_type = values.pop("model_type", native[0].model_type)
    # The Auto registry is global, and another checkpoint's code may have taken our names in it.
    classes = {config.model_type: config for config in native}
    return classes[model_type](**values) if model_type in classes else AutoConfig.for_model(model_type, **values)


class TextVAEConfig(EncoderDecoderBaseConfig):
    """A text VAE. The fields from `kl_weight` to `no_wording_share` act only in training mode."""

    model_type = "textvae"

    latent_size: int = 32
    meaning_size: int = 0  # of those numbers, the first, which come from the sentence encoder; the rest are wording
    meaning_noise: float = 0.7  # its standard deviation; the texts' own is 1
    sentence_encoder: dict[str, Any] | None = None  # its config
    tokenizer_bytes: dict[str, int] | None = None  # of those that are stored with the weights, for it to read texts by
    prior_components: int = 1
    prior_spread: float = 1.0  # of the draws that `generate` makes, as a share of each component's own
    kl_weight: float = 0.2  # at 1 a fresh decoder learns to ignore its code
    free_bits: float = 0.0  # nats per latent dimension that go unpunished
    input_noise: float = 0.0  # share of tokens hidden from the encoder
    no_code_share: float = 0.15  # share of texts decoded without their code
    mean_code_share: float = 0.0  # share of texts decoded from their posterior mean instead of a draw
    no_wording_share: float = 0.4  # share of texts decoded from their meaning alone
    attributes: dict[str, Any] | None = None  # named directions for editing
    outlier_calibration: dict[str, Any] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.reads_images:
            raise InputError(f"A VAE's encoder must read text, and a {type(self.encoder).__name__} reads images.")
        if self.meaning_size:
            self.format_version = FORMAT_VERSION
            if not (self.sentence_encoder and self.tokenizer_bytes) or self.encoder_has_tokenizer:
                raise InputError("A latent with a meaning needs a sentence encoder. Make such a model with `train`.")
            if self.meaning_size >= self.latent_size:
                raise InputError(
                    f"`latent_size` is {self.latent_size}, which leaves the wording no room beside a meaning of "
                    f"{self.meaning_size}. Raise it, or lower `meaning_size`."
                )

    @property
    def attachments(self) -> list[str]:
        return [saved["file"] for saved in (self.attributes or {}).values() if "file" in saved]


class CaptionerConfig(SourceConditionedConfig, EncoderDecoderBaseConfig):
    """An encoder of images or text, a bridge and the decoder."""

    model_type = "textvae_captioner"
    native_encoders: ClassVar[tuple[type[VersionedConfig], ...]] = (TextEncoderConfig, PixelEncoderConfig)

    bridge: str = "attention"  # or "vector"
    grid_size: int = 4  # an image is pooled to this many cells a side

    def __post_init__(self, **kwargs: Any) -> None:
        if self.bridge not in ("attention", "vector"):
            raise InputError(f"`bridge` is {self.bridge!r}; choose 'attention' or 'vector'.")
        super().__post_init__(**kwargs)
        self.decoder_start_token_id = self.decoder.bos_token_id
