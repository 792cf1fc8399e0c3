"""Commands that use a language model on an OpenAI-compatible server."""

from pathlib import Path
from typing import Annotated

import typer

lazy from streasoner.workflows import distillation
lazy from streasoner.workflows.scenario_writing import write_scenarios
lazy from synth.llm_client import Endpoint

EndpointOption = Annotated[
    str, typer.Option(help="The server's URL, such as http://127.0.0.1:8080/v1. Its key is $STREASONER_API_KEY.")
]
LlmOption = Annotated[str, typer.Option(help="The model's name on that server.")]
OutOption = Annotated[Path, typer.Option(help="A new or empty directory.")]
CacheOption = Annotated[
    Path | None, typer.Option(help="Caches completions, so that no request is sent twice.", show_default="OUT.cache")
]
ConcurrencyOption = Annotated[int, typer.Option(help="Simultaneous requests.")]
RetriesOption = Annotated[int, typer.Option(help="Retries after a rate limit, a timeout or a server error.")]
TimeoutOption = Annotated[float, typer.Option(help="Seconds to wait for a response.")]
MaxTokensOption = Annotated[int, typer.Option(help="The token limit of a completion, including reasoning.")]


def scenarios(
    endpoint: EndpointOption,
    llm: LlmOption,
    out: OutOption,
    count: Annotated[int, typer.Option(help="Scenarios to attempt; some may be rejected.")] = 10,
    domain: Annotated[list[str] | None, typer.Option(help="An application domain, in free text. Repeatable.")] = None,
    nodes: Annotated[list[int] | None, typer.Option(help="Repeatable.", show_default="3, 5, 10")] = None,
    steps: Annotated[list[int] | None, typer.Option(help="Repeatable.", show_default="96 to 360")] = None,
    seed: int = 0,
    rounds: Annotated[int, typer.Option(help="Maximum rounds of each judged loop.")] = 3,
    max_tokens: MaxTokensOption = 8192,
    cache: CacheOption = None,
    concurrency: ConcurrencyOption = 4,
    retries: RetriesOption = 4,
    timeout: TimeoutOption = 300.0,
) -> None:
    """Have six language-model agents write scenarios, for `generate --worlds`."""
    client = _create_client(endpoint, llm, out, cache, concurrency, retries, timeout)
    summary = write_scenarios(
        client, out, count, domains=domain, nodes=nodes, steps=steps, seed=seed, rounds=rounds, max_tokens=max_tokens
    )
    typer.echo(f"Accepted {summary['accepted']} of {count}. Stories and judge feedback: {out / 'summary.json'}")
    _print_usage(client)
    if not summary["accepted"]:
        raise typer.Exit(1)


def teach(
    data: Annotated[Path, typer.Option(help="A generated dataset.")],
    out: OutOption,
    endpoint: EndpointOption,
    llm: LlmOption,
    samples: Annotated[int, typer.Option(help="Maximum samples per question.")] = 4,
    limit: Annotated[int | None, typer.Option(help="Use only this many questions.", show_default="all")] = None,
    max_tokens: MaxTokensOption = 4096,
    cache: CacheOption = None,
    concurrency: ConcurrencyOption = 4,
    retries: RetriesOption = 4,
    timeout: TimeoutOption = 300.0,
) -> None:
    """Copy a dataset, with a teacher model's reasoning for the SFT questions that it answers correctly."""
    client = _create_client(endpoint, llm, out, cache, concurrency, retries, timeout)
    try:
        summary = distillation.teach(client, data, out, samples=samples, limit=limit, max_tokens=max_tokens)
        for task, counts in summary["tasks"].items():
            typer.echo(f"{task}: kept {counts['kept']} of {counts['asked']}, {counts['first_try']} on the first sample")
        typer.echo(f"Wrote {out}")
    finally:
        _print_usage(client)


def _create_client(
    url: str, model: str, out: Path, cache: Path | None, concurrency: int, retries: int, timeout: float
) -> Endpoint:
    cache_directory = cache or f"{out.resolve()}.cache"
    return Endpoint(url, model, cache=cache_directory, concurrency=concurrency, retries=retries, timeout=timeout)


def _print_usage(client: Endpoint) -> None:
    usage = client.usage
    typer.echo(
        f"{usage.requests:,} requests used {usage.prompt_tokens:,} prompt and {usage.completion_tokens:,} "
        f"completion tokens; {usage.cached_requests:,} more came from {client.cache}",
        err=True,
    )
