"""The question templates, in one module per task, and their registry."""

from bench.tasks.registry import CHOICE_TEMPLATES, register_task
from bench.tasks.template import GroundTruth, QuestionTemplate, Solution

__all__ = ["CHOICE_TEMPLATES", "GroundTruth", "QuestionTemplate", "Solution", "register_task"]
