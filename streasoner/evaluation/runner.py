"""Runs one evaluation, from the data to `metrics.json`."""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.config import Columns
from bench.scoring.metrics import group_by
from bench.scoring.perturbations import PERTURBATIONS
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation.backends import Backend, ModelSource, create_backend
from streasoner.evaluation.baselines import BaselineScores, score_baselines
from streasoner.evaluation.completions_file import read_completions
from streasoner.evaluation.directory import (
    CONTROLS_FILENAME,
    EXAMPLES_FILENAME,
    IDENTITY_FILENAME,
    METRICS_FILENAME,
    PREDICTIONS_FILENAME,
    EvaluationDirectory,
)
from streasoner.evaluation.examples import select_report_examples
from streasoner.evaluation.plan import (
    DataSource,
    Request,
    compute_data_fingerprint,
    get_data_name,
    load_split_items,
    plan_requests,
    shard_requests,
)
from streasoner.evaluation.progress import show_progress
from streasoner.evaluation.results import compute_task_metrics, compute_usage, score_response
from streasoner.evaluation.schemas import (
    NO_PERTURBATION,
    EvaluationIdentity,
    EvaluationMetrics,
    Examples,
    Response,
    Responses,
)
from streasoner.runs.distributed import DistributedContext
from synth.common.errors import InputError
lazy from synth.llm_client import Endpoint

# These settings do not change any completion, so they may differ when an evaluation is resumed.
RESUME_IGNORED_SETTINGS = {"save_every", "prices", "baselines", "chronos"}


class EvaluationRunner:
    """Validates the inputs of an evaluation without writing anything; `run` then carries it out.

    The arguments are those of `streasoner.evaluate`.

    Raises:
        InputError: If the arguments conflict, or the data or the file of completions is invalid.
    """

    def __init__(
        self,
        data: DataSource,
        output_directory: str | Path,
        *,
        model: ModelSource | None,
        predictions: str | Path | None,
        endpoint: Endpoint | None,
        settings: EvalSettings,
        columns: Columns | None,
    ) -> None:
        if predictions is not None and (model is not None or endpoint is not None):
            raise InputError("`predictions` cannot be combined with `model` or `endpoint`")
        if predictions is not None and settings.controls:
            raise InputError(
                "eval.controls needs new completions, so it needs `model` or `endpoint`, not `predictions`"
            )
        self.settings = settings
        self.directory = EvaluationDirectory(output_directory)
        self.data_name = get_data_name(data)
        self.items = load_split_items(data, settings.split, columns)

        self.backend: Backend | None = None
        self.responses: Responses = {}
        if predictions is None:
            self.backend = create_backend(model, endpoint, settings)
            self.model_name, model_identity = self.backend.name, self.backend.identity
        else:
            self.responses = read_completions(Path(predictions), self.items)
            self.model_name, model_identity = str(predictions), _hash_completions(self.responses)

        controls = self._resolve_controls(is_local=predictions is None and (model is not None or endpoint is None))
        self.requests = plan_requests(self.items, settings, controls)
        self.identity = EvaluationIdentity(
            model=model_identity,
            data=compute_data_fingerprint(self.items),
            controls=sorted(controls),
            **settings.model_dump(mode="json", exclude={"controls", *RESUME_IGNORED_SETTINGS}),
        )

    def run(self, context: DistributedContext) -> None:
        """Generate the missing responses on all processes, then score them and write the results on the main one.

        Raises:
            InputError: If the directory holds another evaluation, or an endpoint rejects every prompt.
        """
        context.run_on_main_process(lambda: self.directory.claim(self.identity))
        if not (self.directory.path / IDENTITY_FILENAME).exists():
            raise InputError(f"{self.directory.path}: `out` must be on a file system that all processes share")
        completed_keys = {key for key, response in self.directory.read_responses().items() if not response.error}
        batches = self._prepare_pending_batches(completed_keys, context)
        # Both the model and the baselines load before generation, so that an error in either comes early.
        evaluated_items = {index: self.items[index] for index in sorted({request.idx for request in self.requests})}
        baselines = context.run_on_main_process(lambda: score_baselines(evaluated_items, self.settings))
        if self.backend is not None:
            if batches:
                self._generate_responses(self.backend, batches, bool(completed_keys), context.rank)
            context.barrier()
            self.responses = self.directory.read_responses()
        responses = [self.responses[key] for key in sorted(request.key for request in self.requests)]
        context.run_on_main_process(lambda: self._write_results(responses, baselines))

    def _resolve_controls(self, is_local: bool) -> Sequence[str]:
        """By default, a resumed evaluation keeps its controls, and a new one of a local model runs them all."""
        if self.settings.controls is not None:
            return self.settings.controls
        if not is_local:
            return ()
        stored = self.directory.read_identity()
        return [name for name in PERTURBATIONS if stored is None or name in stored.controls]

    def _prepare_pending_batches(
        self, completed_keys: set[tuple[str, int]], context: DistributedContext
    ) -> list[list[Request]]:
        """Return this process's batches without the completed requests, after the backend has validated them."""
        if self.backend is None:
            return []
        shard = shard_requests(self.requests, self.items, self.settings.save_every, context.rank, context.world_size)
        batches = [[request for request in batch if request.key not in completed_keys] for batch in shard]
        if any(batches):
            self.backend.prepare_requests([request for batch in batches for request in batch])
        return [batch for batch in batches if batch]

    def _generate_responses(
        self, backend: Backend, batches: Sequence[Sequence[Request]], has_completions: bool, rank: int
    ) -> None:
        completion_count = sum(len(request.seeds) for batch in batches for request in batch)
        with show_progress("Generating", completion_count, enabled=rank == 0) as advance:
            for batch in batches:
                rejected = []
                for response in backend.generate_responses(batch, advance):
                    if response.error:
                        rejected.append(response)
                    else:
                        self.directory.append_response(response, rank)
                        has_completions = True
                if not has_completions:  # a configuration error, not a score of zero
                    raise InputError(f"every prompt was rejected: {rejected[0].error}")
                for response in rejected:
                    self.directory.append_response(response, rank)

    def _write_results(self, responses: Sequence[Response], baselines: BaselineScores) -> None:
        _warn_about_missing_responses(responses)
        results = [
            score_response(self.items[response.idx], response, baselines[response.idx]) for response in responses
        ]
        unperturbed = [result for result in results if result.response.control == NO_PERTURBATION]
        perturbed = [result for result in results if result.response.control != NO_PERTURBATION]
        self.directory.write_rows(PREDICTIONS_FILENAME, (result.convert_item_to_row() for result in unperturbed))
        if perturbed:
            self.directory.write_rows(CONTROLS_FILENAME, (result.convert_item_to_row() for result in perturbed))
        examples = Examples(examples=select_report_examples(self.items, unperturbed))
        self.directory.write_document(EXAMPLES_FILENAME, examples)

        results_by_task = group_by(results, lambda result: result.score.task)
        metrics = EvaluationMetrics(
            tasks={task: compute_task_metrics(group, self.settings) for task, group in results_by_task.items()},
            model=self.model_name,
            data=self.data_name,
            data_fingerprint=self.identity.data,
            missing=sum(bool(result.response.error) for result in unperturbed),
            dropped_parameters=sorted({name for response in responses for name in response.dropped_parameters or ()}),
            settings=EvalSettings(**self.settings.model_dump()),  # marks the defaults as set, so that they are stored
            **compute_usage(responses, self.settings.prices).model_dump(exclude_unset=True),
        )
        self.directory.write_document(METRICS_FILENAME, metrics)


def _hash_completions(responses: Responses) -> str:
    completions = repr([response.samples or response.response for response in responses.values()])
    return f"replies {hashlib.sha256(completions.encode()).hexdigest()[:16]}"


def _warn_about_missing_responses(responses: Sequence[Response]) -> None:
    if missing := [response for response in responses if response.error]:
        first = min(missing, key=lambda response: response.idx)
        message = f"{len(missing)} of {len(responses)} prompts have no completion and count as unanswered"
        print(f"{message} (idx {first.idx}: {first.error})", file=sys.stderr)
