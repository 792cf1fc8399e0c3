"""The data that the page's form selects: uploaded files with their read options, or an example."""

import mimetypes
import re
from dataclasses import dataclass, field
from pathlib import Path

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.readers import read
from streasoner.readers.graphs import SOURCE_WORDS, TARGET_WORDS
from streasoner.readers.log import collect_warnings
from streasoner.readers.options import use_interface
from streasoner.webui.examples import EXAMPLES, build_example, suggest_questions
from synth.common.errors import InputError

UPLOADS = "Your files"
NO_DATA = "Upload your series and, if you have one, the graph. Or pick a simulated example."
GRAPH_SUFFIXES = (".graphml", ".gml", ".gexf", ".edgelist")
MAX_HEADER_BYTES = 4096


@dataclass(frozen=True)
class DataSelection:
    """The state of the form.

    Attributes:
        source: `UPLOADS`, or the title of an example.
        options: The read options that are set.
    """

    source: str = UPLOADS
    series_paths: tuple[str, ...] = ()
    graph_path: str | None = None
    options: dict[str, object] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """The example's title, or the name of the first series file."""
        if self.source in EXAMPLES or not self.series_paths:
            return self.source
        other_count = len(self.series_paths) - 1
        return Path(self.series_paths[0]).name + (f" and {other_count} more" if other_count else "")


@dataclass(frozen=True)
class Dataset:
    """The data of a `DataSelection`, the reader's warnings, and questions to start from."""

    context: AnalysisContext
    warnings: tuple[str, ...]
    suggestions: tuple[str, ...]


def load_dataset(selection: DataSelection) -> Dataset:
    """Read the files of `selection`, or simulate its example.

    Raises:
        InputError: If there are no files or they cannot be read. The message uses the page's labels and file names.
    """
    if selection.source in EXAMPLES:
        context = AnalysisContext(build_example(selection.source))
        return Dataset(context, (), suggest_questions(context))
    if not selection.series_paths:
        raise InputError(NO_DATA)
    graph_name = Path(selection.graph_path).name if selection.graph_path else None
    # The graph file is among the series files too when a whole directory was dropped there.
    paths = [path for path in selection.series_paths if Path(path).name != graph_name] or list(selection.series_paths)
    for path in paths:
        _require_series_file(Path(path))
    if selection.graph_path and _is_image(Path(selection.graph_path)):
        raise InputError(f"{graph_name} is an image. The “Graph” box takes an edge list, a matrix, GraphML or JSON.")
    try:
        with use_interface("web"), collect_warnings() as warnings:
            context = AnalysisContext(read(paths, selection.graph_path, **selection.options))
    except InputError as error:
        raise InputError(_remove_directories(str(error), selection)) from None
    messages = tuple(_remove_directories(warning, selection) for warning in warnings)
    return Dataset(context, messages, suggest_questions(context))


def _require_series_file(path: Path) -> None:
    if _is_image(path):
        raise InputError(
            f"{path.name} is an image. The “Series” box takes the values themselves, such as a CSV or Excel file."
        )
    if path.suffix.lower() in GRAPH_SUFFIXES or _has_edge_list_header(path):
        raise InputError(
            f"{path.name} looks like a graph's edge list. Put it in the “Graph” box, "
            "and the measured values in the “Series” box."
        )


def _is_image(path: Path) -> bool:
    media_type, _ = mimetypes.guess_file_type(path)
    return (media_type or "").startswith("image/")


def _has_edge_list_header(path: Path) -> bool:
    """Whether the file has a source column, a target column, and at most a weight column besides."""
    with path.open("rb") as file:
        header = file.readline(MAX_HEADER_BYTES).decode(errors="replace").lower()
    columns = [set(re.findall(r"[a-z]+", cell)) for cell in re.split(r"[,;\t]", header)]
    if len(columns) < 2 or not (columns[0] & SOURCE_WORDS and columns[1] & TARGET_WORDS):
        return False
    # "Upstream,Downstream" may as well be two gauges, and "from,to,value" the intervals of a series.
    return not columns[0] & {"upstream"} and all(column & {"weight", "cost", "distance"} for column in columns[2:])


def _remove_directories(message: str, selection: DataSelection) -> str:
    for path in (*selection.series_paths, selection.graph_path, selection.options.get("names")):
        if path:
            message = message.replace(str(path), Path(str(path)).name)
    return message
