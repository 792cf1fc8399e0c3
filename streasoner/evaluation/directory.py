"""Reads and writes the directory of one evaluation."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import ValidationError

from bench.formats.json_rows import read_models
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation.schemas import (
    Document,
    EvaluationIdentity,
    EvaluationMetrics,
    Example,
    Examples,
    Response,
    Responses,
    StoredScore,
)
from synth.common.errors import InputError
from synth.common.files import read_json_model, write_file_atomically, write_json

IDENTITY_FILENAME = "run.json"
METRICS_FILENAME = "metrics.json"
PREDICTIONS_FILENAME = "predictions.jsonl"
CONTROLS_FILENAME = "controls.jsonl"
EXAMPLES_FILENAME = "examples.json"
_RESULT_FILENAMES = (METRICS_FILENAME, PREDICTIONS_FILENAME, CONTROLS_FILENAME, EXAMPLES_FILENAME)


class EvaluationDirectory:
    """The identity, the response logs and the results of an evaluation.

    Args:
        path: The directory, which need not exist yet.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def read_identity(self) -> EvaluationIdentity | None:
        """Return the identity of the evaluation whose responses or results are here, or None if there are none.

        Raises:
            InputError: If the directory has a file that an evaluation would replace but did not write.
        """
        outputs = [self.path / name for name in _RESULT_FILENAMES if (self.path / name).exists()]
        outputs += self._list_response_logs()
        if (self.path / IDENTITY_FILENAME).exists():
            identity = read_json_model(self.path / IDENTITY_FILENAME, EvaluationIdentity)
            return identity if outputs else None
        if outputs:
            raise InputError(f"{outputs[0]} exists and is not from an evaluation; choose another output directory")
        return None

    def claim(self, identity: EvaluationIdentity) -> None:
        """Record `identity` as the owner of the directory.

        Raises:
            InputError: If the directory holds the outputs of a different evaluation.
        """
        if stored := self.read_identity():
            # A setting that the stored identity lacks did not exist then, and behaved as its default does.
            stored_values = EvalSettings().model_dump(mode="json") | stored.to_dict()
            for key, value in identity.to_dict().items():
                if stored_values[key] != value:
                    raise InputError(
                        f"{self.path} holds another evaluation ({key}: {stored_values[key]} there, {value} now); "
                        "choose another output directory"
                    )
        else:
            self.write_document(IDENTITY_FILENAME, identity)

    def read_responses(self) -> Responses:
        """Return the responses that any process has logged. A completion replaces an earlier error."""
        responses: Responses = {}
        for log_path in self._list_response_logs():
            for line in log_path.read_bytes().splitlines():
                try:
                    response = Response.model_validate_json(line)
                except ValidationError:
                    continue  # the process was killed in mid-line; the prompt is requested again
                if response.key not in responses or responses[response.key].error:
                    responses[response.key] = response
        return responses

    def append_response(self, response: Response, rank: int) -> None:
        """Append `response` to the log of process `rank`."""
        # The leading newline terminates a line that a killed process left incomplete.
        with (self.path / f"replies-{rank}.jsonl").open("a", encoding="utf-8") as log:
            log.write("\n" + response.model_dump_json(exclude_none=True))

    def read_metrics(self) -> EvaluationMetrics:
        """Return the contents of `metrics.json`, or raise `InputError` if the evaluation has not finished."""
        if not (self.path / METRICS_FILENAME).exists():
            raise InputError(f"{self.path} is not a finished evaluation: it has no {METRICS_FILENAME}")
        return read_json_model(self.path / METRICS_FILENAME, EvaluationMetrics)

    def read_scores(self, filename: str = PREDICTIONS_FILENAME) -> list[StoredScore]:
        """Return the item scores in `predictions.jsonl` or `controls.jsonl`."""
        return [score for _, score in read_models(self.path / filename, StoredScore)]

    def read_examples(self) -> list[Example]:
        """Return the examples in `examples.json`."""
        return read_json_model(self.path / EXAMPLES_FILENAME, Examples).examples

    def write_document(self, filename: str, document: Document) -> None:
        """Write a JSON document atomically."""
        write_json(self.path / filename, document.to_dict())

    def write_rows(self, filename: str, rows: Iterable[Mapping[str, object]]) -> None:
        """Write a JSON Lines file atomically."""
        write_file_atomically(self.path / filename, "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows))

    def _list_response_logs(self) -> list[Path]:
        return sorted(self.path.glob("replies-[0-9]*.jsonl"))


def find_evaluation_directory(path: str | Path) -> EvaluationDirectory:
    """Return the evaluation at `path`, or the one in the run directory at `path`."""
    path = Path(path)
    is_run_directory = (path / "eval").is_dir() and not (path / METRICS_FILENAME).exists()
    return EvaluationDirectory(path / "eval" if is_run_directory else path)
