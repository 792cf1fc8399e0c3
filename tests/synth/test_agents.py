import json
from collections import Counter

import numpy as np
import pytest

from streasoner.workflows.scenario_writing import write_scenarios
from synth.agents import schemas
from synth.agents.loops import JudgeFeedback, generate_scenario
from synth.agents.prompts import ScenarioSpec
from synth.agents.scenario_builder import build_scenario
from synth.common.errors import InputError
from synth.llm_client import Endpoint, EndpointError
from synth.scenario import Scenario
from synth.sde.simulation import simulate
from tests.scripted_agents import DYNAMICS, LINK, STRUCTURE, get_agent_name, make_agent_script
from tests.scripted_server import RawResponse, run_scripted_server

SPEC = ScenarioSpec("rivers", "a chain", nodes=3, steps=96, seed=5)


def run_agents(**completions):
    with run_scripted_server(make_agent_script(**completions)) as server:
        result = generate_scenario(Endpoint(server.url, "m"), SPEC, rounds=3, max_tokens=999)
    messages = [(get_agent_name(request), request["messages"][-1]["content"]) for request in server.requests]
    return result, messages


def find_recipients(messages, text):
    return [agent for agent, message in messages if text in message]


def make_rejection(feedback, **fields):
    return {"feedback": feedback, "approved": False, **fields}


def replace_mill_fields(**fields):
    return STRUCTURE | {"node_1": STRUCTURE["node_1"] | fields}


def parse_structure(structure):
    return schemas.Structure.from_completion(schemas.build_structure_schema(3)(**structure))


def build_test_scenario(source, structure=STRUCTURE):
    structure = parse_structure(structure)
    dynamics = schemas.build_dynamics_schema(structure, 96)(**DYNAMICS | {"node_0": DYNAMICS["node_0"] | source})
    return build_scenario(
        SPEC, structure, dynamics, schemas.build_adjacency_schema(structure, 96)(edge_0_1=LINK, edge_1_2=LINK)
    )


def test_agents_run_in_the_papers_order_and_judge_sees_the_simulation():
    result, messages = run_agents()
    assert [agent for agent, _ in messages] == [
        "Story",
        "Structure",
        "ScenarioVerdict",
        "Dynamics",
        "Adjacency",
        "Verdict",
    ]
    assert [(edge.source, edge.target, edge.lag) for edge in result.scenario.edges] == [
        ("Spring", "Mill", 5),
        ("Mill", "Mouth", 5),
    ]
    assert f"highest {simulate(result.scenario).values[2].max():.4g}" in messages[-1][1]


@pytest.mark.parametrize(("at_fault", "agent", "stories"), [("writer", "Story", 2), ("parser", "Structure", 1)])
def test_scenario_feedback_goes_to_the_agent_named_by_the_judge(at_fault, agent, stories):
    result, messages = run_agents(ScenarioVerdict=[make_rejection("it flows uphill", at_fault=at_fault)])
    assert result.scenario is not None
    assert find_recipients(messages, "it flows uphill") == [agent]
    assert Counter(agent for agent, _ in messages)["Story"] == stories


def test_parameter_feedback_goes_to_both_parameter_agents():
    slower = {"edge_0_1": LINK | {"lag": 9}, "edge_1_2": LINK}
    result, messages = run_agents(
        Verdict=[make_rejection("too quick")], Adjacency=[{"edge_0_1": LINK, "edge_1_2": LINK}, slower]
    )
    assert find_recipients(messages, "too quick") == ["Dynamics", "Adjacency"]
    assert result.scenario.edges[0].lag == 9


def test_attempt_ends_after_the_maximum_rounds():
    result, messages = run_agents(Verdict=[make_rejection("no")] * 9)
    assert result.scenario is None
    assert result.rejections == [JudgeFeedback("parameter judge", "no")] * 3
    assert len(messages) == 3 + 3 * 3


def test_unreachable_node_is_rejected_before_the_judge():
    result, messages = run_agents(Structure=[replace_mill_fields(fed_by=[2])] * 2)
    assert find_recipients(messages, "no path leads from a source to node 1") == ["Structure", "Story"]
    assert Counter(agent for agent, _ in messages)["ScenarioVerdict"] == 1
    assert result.scenario is not None


def test_duplicate_names_and_edges_are_repaired():
    result, _ = run_agents(Structure=[replace_mill_fields(name="Spring", fed_by=[0, 1, 0])])
    assert not result.rejections
    ends = [(edge.source, edge.target) for edge in result.scenario.edges]
    assert ends == [("Spring A", "Spring B"), ("Spring B", "Mouth C")]


def test_saved_nodes_are_shuffled(tmp_path):
    with run_scripted_server(make_agent_script()) as server:
        write_scenarios(Endpoint(server.url, "m"), tmp_path, 12, nodes=[3], steps=[96])
    assert {Scenario.load(path).nodes[0].name for path in tmp_path.glob("*.yaml")} == {"Spring", "Mill", "Mouth"}


def test_unstable_dynamics_become_feedback():
    ring = replace_mill_fields(fed_by=[0, 2])
    strong, weak = (
        {key: LINK | {"weight_percent": weight} for key in ("edge_0_1", "edge_1_2", "edge_2_1")} for weight in (90, 20)
    )
    result, messages = run_agents(Structure=[ring], Adjacency=[strong, weak])
    assert find_recipients(messages, "unstable dynamics") == ["Dynamics", "Adjacency"]
    assert result.scenario.edges[2].weight == 0.2


def test_invalid_json_rejects_only_its_scenario(tmp_path):
    with run_scripted_server(make_agent_script(Structure=["{"] * 3)) as server:
        summary = write_scenarios(Endpoint(server.url, "m", concurrency=1), tmp_path, 2, nodes=[3], steps=[96])
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    assert (summary["accepted"], summary["rejected"], summary["usage"]["requests"]) == (1, 1, 4 + 6)
    assert "no valid Structure" in summary["scenarios"][0]["objections"][-1]["reason"]
    assert [Scenario.load(path).edges[0].source for path in tmp_path.glob("*.yaml")] == ["Spring"]


def test_interrupted_job_resumes_from_cache_and_finished_output_is_kept(tmp_path):
    def run_job(url):
        endpoint = Endpoint(url, "m", cache=tmp_path / "cache", retries=0)
        return write_scenarios(endpoint, tmp_path / "worlds", 1, nodes=[3], steps=[96])

    with run_scripted_server(make_agent_script(Dynamics=[RawResponse(500, "down")])) as server:
        with pytest.raises(EndpointError, match="500"):
            run_job(server.url)
        usage = run_job(server.url)["usage"]
        assert (usage["cached_requests"], usage["requests"]) == (3, 3)
        with pytest.raises(InputError, match="not empty"):
            run_job(server.url)


@pytest.mark.parametrize(("events", "level"), [("surges", 16), ("drops", 4)])
def test_event_has_the_requested_height(events, level):
    event = {"start": 30, "duration": 8, "height_percent": 60, "shape": "plateau"}
    values = simulate(build_test_scenario({"events": [event]}, STRUCTURE | {"events": events})).values[0]
    assert values[np.abs(values - 10).argmax()] == pytest.approx(level, abs=0.3)


def test_sinusoid_peaks_at_the_requested_step_plus_phase_lag():
    pattern = DYNAMICS["node_0"]["pattern"] | {"kind": "sinusoidal", "amplitude_percent": 20, "peak_step": 30}
    late = {"start": 70, "duration": 8, "height_percent": 60, "shape": "pulse"}
    values = simulate(build_test_scenario({"pattern": pattern, "events": [late]})).values[0]
    omega = 2 * np.pi / pattern["period_steps"]
    assert 20 + values[20:45].argmax() == pytest.approx(30 + np.arctan(omega / 0.3) / omega, abs=1)


def test_schedule_window_ends_when_the_next_begins():
    windows = [
        {"start": start, "duration": 20, "multiplier_percent": percent} for start, percent in ((30, 0), (20, 200))
    ]
    result, _ = run_agents(Adjacency=[{"edge_0_1": LINK | {"schedule": windows}, "edge_1_2": LINK}])
    schedule = result.scenario.edges[0].schedule
    assert [(span.start, span.stop, span.multiplier) for span in schedule] == [(20, 30, 2), (30, 50, 0)]


def test_schemas_satisfy_strict_mode():
    structure = parse_structure(STRUCTURE)
    built = (
        schemas.build_structure_schema(3),
        schemas.build_dynamics_schema(structure, 96),
        schemas.build_adjacency_schema(structure, 96),
    )
    for model_class in (*built, schemas.ScenarioVerdict):
        schema = model_class.model_json_schema()
        for part in (schema, *schema.get("$defs", {}).values()):
            assert part["additionalProperties"] is False
            assert part["required"] == list(part["properties"])
