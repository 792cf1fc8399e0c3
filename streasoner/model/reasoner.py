"""`Reasoner`: a model with its tokenizer and prompt format, as training, inference and evaluation use it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from huggingface_hub import HfApi
from numpy.typing import ArrayLike
from torch import Tensor

from bench.config import Selection
from bench.item import Item
from streasoner.config.model import InputMode, ModelSettings, PromptStyle, TrainingDistribution
from streasoner.model import lora
from streasoner.model.backbone import embed_tokens
from streasoner.model.checkpoint import suppress_transformers_logging, translate_load_errors
from streasoner.model.encoding import Prefix, Prompt, PromptEncoder
from streasoner.model.loading import build_components, get_default_device, load_components
from streasoner.model.metadata import read_metadata
from streasoner.model.processor import Graph, SeriesProcessor
from streasoner.model.prompts import SYSTEM_PROMPT, format_target
from streasoner.model.vision import set_plot_positions
from streasoner.runs.manifest import resolve_model_path
from synth.common.observation import Observation


class Reasoner:
    """A language model that answers questions about time series on a graph.

    Attributes:
        model: The transformers model, or its PEFT wrapper.
        tokenizer: Its tokenizer.
        processor: The processor of a vision-language model, or None.
        input_config: The input format that the checkpoint stores.
        context_length: The maximum number of tokens in a prompt with its completion.
        token_shift: How many previous tokens each input embedding encodes.
        stage: The training stage whose prompts are used; None at inference.
        stop_ids: The tokens that end a completion.
        banned_ids: The placeholder tokens, which are never sampled.
    """

    def __init__(self, model: Any, tokenizer: Any, processor: Any = None) -> None:
        metadata = read_metadata(model.config)
        if metadata is None:
            raise ValueError("model has no streasoner metadata; load a stock model with Reasoner.from_pretrained")
        self.model, self.tokenizer, self.processor = model, tokenizer, processor
        self.input_config, self.token_shift = metadata.reading, metadata.token_shift
        self.stage: str | None = None
        text_config = model.config.get_text_config()
        # Within its window, sliding attention equals the full attention that prefix sharing computes.
        sliding_window = getattr(text_config, "sliding_window", None) or text_config.max_position_embeddings
        self.context_length: int = min(text_config.max_position_embeddings, sliding_window)
        self._prompt_encoder = PromptEncoder(tokenizer, processor, self.input_config, self.context_length)
        if self.input_mode == "image":
            set_plot_positions(self.backbone, self._process_opening)

        generation_config = self.language_model.generation_config
        eos_ids = generation_config.eos_token_id
        eos_ids = eos_ids if isinstance(eos_ids, list) else [eos_ids]
        self.stop_ids: list[int] = sorted({tokenizer.eos_token_id, *eos_ids} - {None})
        self.pad_id: int = tokenizer.pad_token_id
        placeholder_ids = [getattr(model.config, f"{kind}_token_id", None) for kind in ("image", "video")]
        placeholder_ids.append(metadata.placeholder_id)
        self.banned_ids = [token for token in placeholder_ids if token is not None and token < text_config.vocab_size]
        generation_config.update(
            eos_token_id=self.stop_ids, pad_token_id=self.pad_id, suppress_tokens=self.banned_ids or None
        )

    @staticmethod
    def from_pretrained(source: str | Path, **options: Any) -> Reasoner:
        """Load a model directory, a run directory, a hub id or `small`. `options` are those of `load_reasoner`."""
        return load_reasoner(source, **options)

    def save_pretrained(self, directory: str | Path, state_dict: Mapping[str, Tensor] | None = None) -> None:
        """Write the whole model or, with LoRA, the adapter and the encoder.

        Args:
            directory: The output directory.
            state_dict: The gathered weights of a sharded model.
        """
        with suppress_transformers_logging():
            if lora.has_adapter(self.model):
                lora.save_adapter(self.model, Path(directory), state_dict)
            else:
                self.model.save_pretrained(directory, state_dict=state_dict, save_original_format=False)
        (self.processor or self.tokenizer).save_pretrained(directory)

    def push_to_hub(self, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
        """Upload what `save_pretrained` writes to the Hugging Face Hub.

        Args:
            repo_id: The repository, as `owner/name`. It is created if it does not exist.
            private: Whether a new repository is private.
            token: The access token; by default the one of `hf auth login`.

        Returns:
            The URL of the commit.
        """
        api = HfApi(token=token)
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        with TemporaryDirectory() as directory:
            self.save_pretrained(directory)
            return api.upload_folder(repo_id=repo_id, folder_path=directory).commit_url

    def generate(
        self,
        series: ArrayLike | Observation,
        question: str,
        graph: Graph | None = None,
        *,
        options: Sequence[str] = (),
        max_new_tokens: int = 512,
        **generation_options: Any,
    ) -> str:
        """Answer one question.

        Args:
            series: A [steps, nodes] array, a DataFrame with a column for each node, or an `Observation`.
            question: The question. It calls the nodes `Node 0`, `Node 1` and so on, in the order of the columns.
            graph: Directed (source, target) pairs of column names or indices, or a networkx graph.
            options: The options of a multiple-choice question.
            max_new_tokens: The maximum length of the completion.
            **generation_options: Passed to the `generate` of transformers. Decoding is greedy unless `do_sample=True`.

        Returns:
            The completion, with its think and answer blocks.

        Raises:
            InputError: If `series` or `graph` is invalid, or the prompt is too long.
        """
        inputs = SeriesProcessor(self._prompt_encoder)(series, question, graph, options).to(self.model.device)
        prompt_length = inputs["input_ids"].shape[1]
        generation_options.setdefault("do_sample", False)
        max_new_tokens = min(max_new_tokens, self.context_length - prompt_length)
        output_ids = self.model.generate(**inputs, max_new_tokens=max_new_tokens, **generation_options)
        return self.decode(output_ids[0, prompt_length:].tolist())

    @property
    def training_distribution(self) -> TrainingDistribution | None:
        """What a model built from scratch was trained on; None for a pretrained backbone."""
        fields = self.model.config.streasoner["experience"]
        return None if fields is None else TrainingDistribution(**fields)

    @training_distribution.setter
    def training_distribution(self, distribution: TrainingDistribution) -> None:
        self.model.config.streasoner["experience"] = distribution.model_dump(mode="json")

    @property
    def selection(self) -> Selection | None:
        """How the model chooses segments; None for a model that reads whole series."""
        fields = self.model.config.streasoner["selection"]
        return None if fields is None else Selection(**fields)

    @selection.setter
    def selection(self, selection: Selection | None) -> None:
        self.model.config.streasoner["selection"] = selection and selection.model_dump(mode="json")

    @property
    def input_mode(self) -> InputMode:
        return self.input_config.input_mode

    @property
    def prompt_style(self) -> PromptStyle:
        return self.input_config.prompt_style

    @property
    def language_model(self) -> Any:
        """The transformers model without its PEFT wrapper. LoRA adapters are inside its layers."""
        return self.model.get_base_model() if lora.has_adapter(self.model) else self.model

    @property
    def backbone(self) -> Any:
        """The model below the head, which maps token ids and series to hidden states."""
        return self.language_model.base_model

    @property
    def head(self) -> Any:
        """The output projection."""
        return self.language_model.get_output_embeddings()

    def embed_tokens(self, input_ids: Tensor, previous_ids: Tensor | None = None) -> Tensor:
        """Return the input embeddings of text tokens; see `backbone.embed_tokens`."""
        return embed_tokens(self.backbone, input_ids, previous_ids)

    def encode(self, item: Item, graph: bool = True) -> Prompt:
        """Return the prompt of one item; see `encode_batch`."""
        return self.encode_batch([item], graph)[0]

    def encode_batch(self, items: Sequence[Item], graph: bool = True) -> list[Prompt]:
        """Return each item's prompt, with or without its graph.

        Raises:
            InputError: If a prompt leaves no room for a completion. A prompt is never truncated.
        """
        return self._prompt_encoder.encode(list(items), graph, self.stage)

    def encode_targets(self, items: Sequence[Item]) -> list[list[int]]:
        """Return the token ids of each item's target completion, with the end token."""
        completions = self._prompt_encoder.tokenize([format_target(item, self.prompt_style) for item in items])
        return [[*completion_ids, self.tokenizer.eos_token_id] for completion_ids in completions]

    def collate(self, prefixes: Sequence[Prefix], device: str | None = None) -> dict[str, Any]:
        """Return the model's keyword arguments for the series or plots, given one prefix for each occurrence."""
        return self._prompt_encoder.collate(prefixes, device or self.model.device)

    def decode(self, ids: Sequence[int]) -> str:
        """Decode a completion without its end token. Other special tokens stay, since the think tags may be special."""
        if len(ids) and ids[-1] in self.stop_ids:
            ids = ids[:-1]
        return self.tokenizer.backend_tokenizer.decode(list(ids), skip_special_tokens=False)

    def _process_opening(self) -> Any:
        return self._prompt_encoder.process_opening(SYSTEM_PROMPT if self.prompt_style == "published" else None)


def build_reasoner(settings: ModelSettings, items: Sequence[Item] = (), seed: int = 0) -> Reasoner:
    """Create a model that is ready to train: `settings.backbone` with a new encoder, or a model from scratch.

    Args:
        settings: The `model` section of a config.
        items: The corpus of the tokenizer of a model from scratch.
        seed: The seed of the new weights.
    """
    if settings.backbone is not None:
        return load_reasoner(settings.backbone, settings, trainable=True, seed=seed)
    with _use_seed(seed):
        model, tokenizer, _ = build_components(settings, items)
    reasoner = Reasoner(model.to(get_default_device()), tokenizer)
    reasoner.training_distribution = TrainingDistribution()
    return reasoner


def build_skeleton(settings: ModelSettings, items: Sequence[Item] = ()) -> Reasoner:
    """Create the same model as `build_reasoner` on the meta device, to count tokens and weights without a download."""
    with torch.device("meta"):
        components = build_components(settings, items)
    return Reasoner(*components)


def load_reasoner(
    source: str | Path,
    settings: ModelSettings | None = None,
    *,
    trainable: bool = False,
    device: str | torch.device | None = None,
    dtype: torch.dtype | None = None,
    seed: int = 0,
) -> Reasoner:
    """Load a streasoner checkpoint, the STReasoner checkpoint or a stock model.

    Args:
        source: A model directory, a run directory, a hub id, or `small` for the bundled model.
        settings: The input format of a stock model, which otherwise reads the series as text, or as a plot if it has
            vision. A checkpoint keeps its own. With `trainable`, `settings.lora` selects the trained weights.
        trainable: Whether to prepare for training. An adapter in `source` is then continued.
        device: By default this process's accelerator, or else the CPU.
        dtype: By default bfloat16 for the frozen weights of a pretrained model on a GPU, and otherwise float32.
        seed: The seed of any new weights.

    Raises:
        InputError: If `source` is missing, damaged, or of an unsupported type.
    """
    source = resolve_model_path(source)
    device = get_default_device() if device is None else torch.device(device)
    with translate_load_errors(source), _use_seed(seed):
        model, tokenizer, processor = load_components(source, settings, trainable, device, dtype)
    return Reasoner(model.to(device).train(trainable), tokenizer, processor)


@contextmanager
def _use_seed(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
