"""The Jinja environment of every page."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from streasoner.reporting.formatting import format_number


def load_templates() -> Environment:
    """Return an environment that loads the package's templates and escapes all text."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=format_number, general="{:g}".format)
    return environment
