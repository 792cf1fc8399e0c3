"""Completions of the six agents for a three-gauge river, for `scripted_server.serving`."""

STRUCTURE = {
    "description": "A mountain stream runs past a mill to the sea.",
    "unit": "m³/s",
    "step": "1 hour",
    "coupling": "additive",
    "events": "surges",
    "node_0": {"name": "Spring", "kind": "source", "description": "A headwater fed by storms.", "fed_by": []},
    "node_1": {"name": "Mill", "kind": "propagation", "description": "A weir halfway down.", "fed_by": [0]},
    "node_2": {"name": "Mouth", "kind": "propagation", "description": "The last gauge before the sea.", "fed_by": [1]},
}
BEHAVIOR = {"coupling_percent": 100, "diffusion": "sqrt", "noise_permille": 1}
LEVEL = {"baseline": 10, "kappa_percent": 30}
PATTERN = LEVEL | {"kind": "mean_reverting", "amplitude_percent": 0, "period_steps": 24, "peak_step": 0}
EVENTS = [{"start": start, "duration": 8, "height_percent": 150, "shape": "pulse"} for start in (15, 55)]
DYNAMICS = {
    "node_0": BEHAVIOR | {"pattern": PATTERN, "changes": [], "events": EVENTS},
    "node_1": BEHAVIOR | LEVEL,
    "node_2": BEHAVIOR | LEVEL,
}
LINK = {"weight_percent": 30, "lag": 5, "schedule": []}
APPROVAL = {"feedback": "", "approved": True}
DEFAULT_COMPLETIONS = {
    "Story": "Storms swell a spring, and the flood passes a mill and then the mouth.",
    "Structure": STRUCTURE,
    "ScenarioVerdict": APPROVAL | {"at_fault": "nobody"},
    "Dynamics": DYNAMICS,
    "Adjacency": {"edge_0_1": LINK, "edge_1_2": LINK},
    "Verdict": APPROVAL,
}


def get_agent_name(request):
    return request["response_format"]["json_schema"]["name"] if "response_format" in request else "Story"


def make_agent_script(**queued):
    """Return a server script in which each agent gives its queued completions, and then its default one."""

    def respond(request):
        agent = get_agent_name(request)
        return queued[agent].pop(0) if queued.get(agent) else DEFAULT_COMPLETIONS[agent]

    return respond
