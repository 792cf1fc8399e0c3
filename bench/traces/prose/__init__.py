"""The prose renderer: an analyst's reasoning in the domain's words, for a pretrained backbone.

Every quoted value is read from the item's observation. The wording varies only with what is measured.
"""

from bench.traces.prose.context import ProseContext
from bench.traces.prose.renderer import render_prose

__all__ = ["ProseContext", "render_prose"]
