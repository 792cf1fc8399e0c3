"""The words that name or imply a statistic."""

from typing import NamedTuple

from streasoner.qa.parsing.question import Question
from streasoner.qa.parsing.tokens import Clause, Token, reject_tokens

SUPERLATIVE = "(highest|lowest|top)"
EXTREME = "(highest|lowest|peak|statistic=max|statistic=min)"
OPERATOR_TAGS = ("statistic", "peak", "highest", "lowest", "higher", "lower", "top", "percentile")


class Operator(NamedTuple):
    """A word that names a statistic, or a superlative or comparative that implies one."""

    token: Token

    @property
    def is_explicit(self) -> bool:
        """Whether the word names its statistic, as "mean" and "peak" do and "largest" does not."""
        return self.token.tag in ("statistic", "peak", "percentile")

    @property
    def direction(self) -> int:
        """1 for a maximum, -1 for a minimum, and 0 for any other statistic."""
        if self.token.tag in ("highest", "higher") or self.token.value == "max":
            return 1
        return -1 if self.token.tag in ("lowest", "lower") or self.token.value == "min" else 0

    @property
    def statistic(self) -> str:
        """The aggregate that the word stands for by itself."""
        if self.direction:
            return "max" if self.direction > 0 else "min"
        return "percentile" if self.token.tag == "percentile" else self.token.value


def normalize_operators(question: Question) -> None:
    """Rewrite the phrases that stand for an operator, such as "worst", "95th percentile" and "its record"."""
    clause = question.clause
    for match in clause.iterate("worst|best"):
        sign = question.get_bad_sign(match[0].text) * (1 if match[0].tag == "worst" else -1)
        tags = {"highest": "lowest", "higher": "lower"}
        clause.replace(match, match[0].value if sign > 0 else tags[match[0].value], "size")
    for match in clause.iterate("(ordinal|number fraction?) percentile | quartile"):
        clause.replace(match, "percentile_value", float(match[0].value))
    for match in clause.iterate("(compare=>|compare=<) (of|in)? number fraction of time_word"):  # a flow duration curve
        percent = match.get_value("number")
        clause.replace(match, "percentile_value", 100 - percent if match[0].value == ">" else percent)
    if percentile := clause.find("percentile"):
        raise reject_tokens(percentile)
    for match in clause.iterate("percentile_value"):
        clause.replace(match, "percentile", match[0].value)
    for match in clause.iterate(
        f"difference (between|of)? ((highest|statistic=max) _ and (lowest|statistic=min)"
        f"|(lowest|statistic=min) _ and {EXTREME})"
    ):
        clause.replace(match, "statistic", "range")
    if (record := clause.find("(it|them|^ what aux?|^) verb")) and record[-1].text.lower() == "record":
        clause.replace(record[-1:], "peak", "max")
    if not clause.has("change") and (fastest := clause.find("steepest")) and fastest[0].text.lower() == "fastest":
        clause.replace(fastest, "highest", "mean")
    if (how_fast := clause.find("lag (?=... change)")) and how_fast[0].text.lower() in ("how fast", "how quickly"):
        clause.replace(how_fast, "steepest")
    if typical_period := clause.find("in (usual|statistic=mean) unit"):  # "on an average day"
        clause.replace(typical_period[1:2], "statistic", "mean")
        clause.tokens[clause.tokens.index(typical_period[2])] = typical_period[2]._replace(
            tag="periodic", text=f"per {typical_period[2].text}"
        )
    for match in clause.iterate("(top|which) duration | ^ (what aux)? duration with"):  # "the top 5 days"
        _split_duration(clause, next(token for token in match if token.tag == "duration"))
    for match in clause.iterate("(highest|lowest) duration"):
        if not match[1].text.endswith("s"):  # "the largest 6-hour drop"
            break
        _split_duration(clause, match[1])
    for match in clause.iterate("top number? (highest|lowest)"):
        clause.tokens.remove(match[0])
    for match in clause.iterate(
        "(compare|(higher|lower) than)? (multiple=2|multiple=0.5|number multiple) (?!in|stop|$)"
    ):
        factor = float(match.get_value("number") or match[-1].value)
        symbol = {"higher": ">", "lower": "<", "compare": match[0].value}.get(match[0].tag)
        clause.replace(match, "factor", {"operator": symbol or (">=" if factor > 1 else "<="), "factor": factor})
    for match in clause.iterate("duration (?!... (change|rolling))"):  # "in a week", "single-day"
        if match[0].value.length != 1 or match[0].value.unit not in ("hour", "day", "week", "month", "year"):
            break
        clause.replace(match, "periodic", match[0].value.unit)
    for match in clause.iterate("in compare=>= periodic"):  # "on at least one day"
        clause.replace(match[1:], "periodic", match[-1].value)
    if position := clause.find("(aux|rank) ordinal (?=of|in|by)"):  # "which node is second by total"
        clause.tokens.insert(clause.tokens.index(position[1]) + 1, position[1]._replace(tag="highest", value="size"))
    for match in clause.iterate("(each|by) unit"):
        clause.replace(match, "periodic", match[1].value)


def mark_ranking_numbers(clause: Clause) -> None:
    """Tag the "3" of "top 3" as `limit` and the "second" of "second highest" as `position`."""
    patterns = (
        "(top|which) number | number (highest|lowest|node_word=plural|unit|relation)"
        "| (highest|lowest) number (node_word=plural|unit|measure|of|at) | ordinal (highest|lowest)"
    )
    for match in clause.iterate(patterns):
        (token,) = (token for token in match if token.tag in ("number", "ordinal"))
        if token.value < 1 or not token.value.is_integer():
            raise reject_tokens([token])
        clause.replace([token], "limit" if token.tag == "number" else "position", token.value)


def collect_operators(clause: Clause) -> list[Operator]:
    """Return the operators of `clause`, the outermost first, without consuming them."""
    operators = [Operator(token) for token in clause.tokens if token.tag in OPERATOR_TAGS]
    # A predicate is outermost wherever it stands: "when was the total highest", "which gauge peaked highest".
    has_peak_verb = clause.has("when ... statistic (measure|node_word|used)+ peak")
    if len(operators) > 1 and operators[0].is_explicit and (has_peak_verb or not operators[-1].is_explicit):
        operators.insert(0, operators.pop())
    return operators


def _split_duration(clause: Clause, token: Token) -> None:
    index = clause.tokens.index(token)
    number = token._replace(tag="number", value=token.value.length)
    clause.tokens[index : index + 1] = [number, token._replace(tag="unit", value=token.value.unit)]
