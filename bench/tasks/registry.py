"""The multiple-choice question templates by name, and the registration of templates from outside the package."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256

from bench.tasks.correlation import Influence, Lag, Path
from bench.tasks.entity import Entity
from bench.tasks.etiology import Source, System
from bench.tasks.hard import HARD_TEMPLATE_CLASSES
from bench.tasks.structure import Direction, DirectionAndLag
from bench.tasks.template import QuestionTemplate
from bench.tasks.what_if import CutEdge, RemoveSource
from synth.common.errors import InputError

# Items of these tasks and question types are not generated from a `QuestionTemplate`.
RESERVED_TASKS = ("T4", "align", "long", "salient", "controller")
RESERVED_NAMES = ("forecast", "rare_event", "distant", "upstream", "freq_shape", "seq_comb")

_BUILT_IN_CLASSES: tuple[type[QuestionTemplate], ...] = (
    System,
    Source,
    Entity,
    Influence,
    Path,
    Lag,
    CutEdge,
    RemoveSource,
    Direction,
    DirectionAndLag,
    *HARD_TEMPLATE_CLASSES,
)
CHOICE_TEMPLATES: dict[str, QuestionTemplate] = {cls.name: cls() for cls in _BUILT_IN_CLASSES}


@dataclass(frozen=True)
class RegisteredTask:
    """A template from outside the package, and the maximum number of its questions per scenario."""

    template: QuestionTemplate
    questions_per_scenario: int

    def describe(self) -> dict[str, str | int | None]:
        """Return the entry for a dataset's card. `source_digest` is None if the class has no source file."""
        template_class = type(self.template)
        try:
            source_digest = sha256(inspect.getsource(template_class).encode()).hexdigest()[:16]
        except OSError, TypeError:
            source_digest = None
        return {
            "name": self.template.name,
            "task": self.template.task,
            "class": template_class.__name__,
            "questions_per_scenario": self.questions_per_scenario,
            "source_digest": source_digest,
        }


_registered_tasks: dict[str, RegisteredTask] = {}


def register_task(template: QuestionTemplate | type[QuestionTemplate], questions_per_scenario: int = 1) -> None:
    """Add a multiple-choice question type to the datasets that this process generates, and to the baselines.

    Its questions are asked in the `basic`, `standard` and `shifted` suites, after the built-in questions, which stay
    as they are. Registering a class of the same name again replaces the earlier registration.

    Args:
        template: A subclass of `QuestionTemplate`, or an instance of one.
        questions_per_scenario: The maximum per scenario. `data.train_questions` overrides it in the training splits.

    Raises:
        InputError: If the template is incomplete, or its name or task is reserved or in use.
    """
    template = _instantiate_template(template)
    _validate_template(template)
    if type(questions_per_scenario) is not int or questions_per_scenario < 1:
        raise InputError(f"questions_per_scenario must be a positive integer, got {questions_per_scenario!r}")
    _registered_tasks[template.name] = RegisteredTask(template, questions_per_scenario)
    CHOICE_TEMPLATES[template.name] = template


def get_registered_tasks() -> tuple[RegisteredTask, ...]:
    """Return the tasks added by `register_task`, sorted by name so that the order of the calls does not matter."""
    return tuple(_registered_tasks[name] for name in sorted(_registered_tasks))


def set_registered_tasks(tasks: Iterable[RegisteredTask]) -> None:
    """Replace all registrations by `tasks`. A worker process calls this with its parent's registrations."""
    replacements = {task.template.name: task for task in tasks}
    for name in _registered_tasks:
        del CHOICE_TEMPLATES[name]
    _registered_tasks.clear()
    _registered_tasks.update(replacements)
    CHOICE_TEMPLATES.update({name: task.template for name, task in replacements.items()})


def _instantiate_template(template: object) -> QuestionTemplate:
    if isinstance(template, QuestionTemplate):
        return template
    if not (isinstance(template, type) and issubclass(template, QuestionTemplate)):
        raise InputError(f"template must be a subclass of QuestionTemplate or an instance of one, got {template!r}")
    if missing_methods := sorted(template.__abstractmethods__):
        raise InputError(f"{template.__name__} does not implement {', '.join(missing_methods)}")
    return template()


def _validate_template(template: QuestionTemplate) -> None:
    class_name = type(template).__name__
    for attribute in ("task", "name"):
        value = getattr(template, attribute, None)
        if not isinstance(value, str) or not value:
            raise InputError(f"{class_name}.{attribute} must be a non-empty string, got {value!r}")
    for attribute in ("question_templates", "held_out_question_templates"):
        value = getattr(template, attribute, None)
        if not isinstance(value, tuple | list) or not value or not all(isinstance(text, str) for text in value):
            raise InputError(f"{class_name}.{attribute} must be a non-empty tuple of strings, got {value!r}")
    if template.task in RESERVED_TASKS:
        raise InputError(f"{class_name}.task '{template.task}' is reserved; use another, such as 'T7'")
    existing = CHOICE_TEMPLATES.get(template.name)
    is_replacement = template.name in _registered_tasks and type(existing).__name__ == class_name
    if template.name in RESERVED_NAMES or (existing is not None and not is_replacement):
        raise InputError(f"{class_name}.name '{template.name}' is already the name of a question type")
