"""Items whose answers are known by construction. Nothing here imports torch."""

import json
import lzma

import numpy as np

from bench.item import Item, Query
from synth.common.observation import Link, Observation

OPTIONS = ("a river", "a road", "a power line", "a pipe")
CHAIN = (Link(0, 1), Link(1, 2))


def make_observation(values, links=CHAIN):
    values = np.asarray(values, float)
    return Observation(values, tuple(f"Node {node}" for node in range(len(values))), links)


def make_noise(seed, nodes=3, steps=24):
    return np.random.default_rng(seed).normal(50, 5, (nodes, steps)).round(2)


def make_choice_item(number=0, answer="B", scenario=None, task="T1", form="kind", options=OPTIONS, **fields):
    scenario = number if scenario is None else scenario
    fields = {"observation": make_observation(make_noise(scenario)), "question": f"What is network {number}?"} | fields
    return Item(f"c{number}", task, form, f"s{scenario}", f"o{scenario}", answer=answer, options=options, **fields)


def make_forecast_item(history, future, number=0, **fields):
    fields = {"question": f"Predict the value of node 0 for the next {len(future)} steps."} | fields
    observation = make_observation([history], links=())
    identifiers = (f"f{number}", "T4", "forecast", f"s{number}", f"h{number}")
    return Item(*identifiers, observation, answer=json.dumps(list(future)), query=Query((0,)), **fields)


def write_json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def decompress_file(source, destination):
    destination.write_bytes(lzma.decompress(source.read_bytes()))
    return destination
