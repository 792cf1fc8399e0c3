"""The real server in a real browser. The tests share one server and one browser, and each has its own session."""

import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pandas as pd
import psutil
import pytest
from PIL import Image

from tests.river_cases import make_river

pytest.importorskip("gradio")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP_NAME = "<script>document.title='ran'</script>${document.title='ran'}{{7*7}}"
TIMEOUT_MS = 90_000
FRAME, EDGES = make_river()


class Server(NamedTuple):
    address: str
    process: subprocess.Popen
    directory: Path


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("served")
    (directory / "private.txt").write_text("private")
    unsafe_settings = {"GRADIO_SERVER_NAME": "localhost", "GRADIO_ALLOWED_PATHS": str(directory)}
    process = subprocess.Popen(
        [sys.executable, "-m", "streasoner", "serve", "--no-model"],
        cwd=directory,
        env=os.environ | unsafe_settings | {"TMPDIR": str(directory)},
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        yield Server(re.search(r"http://\S+", process.stdout.readline())[0], process, directory)
    finally:
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    assert not list(directory.glob("streasoner-*")), "uploads and downloads are deleted on exit"


@pytest.fixture(scope="module")
def browser_page():
    if CHROMIUM is None:
        pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        page.requested_urls = []
        page.on("request", lambda request: page.requested_urls.append(request.url))
        yield page


@pytest.fixture
def page(browser_page, server):
    browser_page.goto(server.address)
    yield browser_page
    assert [url for url in browser_page.requested_urls if not url.startswith((server.address, "data:", "blob:"))] == []


def upload(page, box, path):
    page.locator(f"#{box} input[type=file]").first.set_input_files(path)


def upload_river(page, directory, frame=FRAME, edges=EDGES):
    frame.to_csv(directory / "flow.csv")
    pd.DataFrame(edges, columns=["from", "to"]).to_csv(directory / "edges.csv", index=False)
    upload(page, "series", directory / "flow.csv")
    expect(page.locator("#network")).to_contain_text("no graph")
    upload(page, "graph", directory / "edges.csv")
    expect(page.locator("#network")).to_contain_text("3 edges")


def submit_question(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    page.get_by_role("button", name="Ask", exact=True).click()
    expect(page.get_by_label("Question", exact=True)).to_have_value("")


def get_latest_exchange(page):
    return page.locator("#answer .exchange").first


def download(page, label):
    with page.expect_download() as pending:
        get_latest_exchange(page).get_by_role("link", name=label).click()
    return pending.value.path()


def test_questions_are_queued_kept_and_downloadable(page, tmp_path):
    upload_river(page, tmp_path)
    questions = [
        "What caused the surge at Lower Weir on 20 March?",
        "What caused the surge at Atlantis?",
        "When did Bridge peak?",
        "Forecast it for the next 30 hours",
    ]
    submit_question(page, questions[0])
    expect(page.locator("#answer .pending progress")).to_be_visible()
    for question in questions[1:]:
        submit_question(page, question)
    expect(page.locator("#answer .result .question")).to_have_text(questions[::-1])
    expect(page.locator("#answer .pending")).to_have_count(0)
    expect(page.locator("#answer .error")).to_contain_text("Atlantis")
    expect(page.locator("#answer .answer")).to_contain_text(["Bridge: ", "2024-03-20 09:00", "Mill. It peaks at"])

    forecast = pd.read_csv(download(page, "Forecast (CSV)"))
    assert list(forecast.time) == list(pd.date_range("2024-03-31", periods=30, freq="h").strftime("%Y-%m-%d %H:%M"))
    assert forecast.value.between(forecast.lower, forecast.upper).all() and forecast.value.between(11, 13).all()
    assert Image.open(download(page, "Figure (PNG)")).format == "PNG"
    assert "Bridge" in ElementTree.parse(download(page, "Figure (SVG)")).getroot().itertext()
    report = download(page, "Report (HTML)").read_text()
    assert questions[-1] in report and "<svg" in report


def test_any_node_can_be_viewed_and_names_stay_text(page, tmp_path):
    renamed = {"Mill": MARKUP_NAME}
    upload_river(page, tmp_path, FRAME.rename(columns=renamed), [(renamed.get(a, a), b) for a, b in EDGES])
    page.get_by_label("Node to view").click()
    page.get_by_role("option", name="Lower Weir").click()
    viewer = page.locator("#viewer .viewer")
    expect(viewer).to_contain_text("Lower Weir")
    viewer.scroll_into_view_if_needed()
    # The longest path in the figure is the series, whose highest point is at step 230 of 480.
    line = max(viewer.locator("path[clip-path]").all(), key=lambda path: len(path.get_attribute("d"))).bounding_box()
    page.mouse.move(line["x"] + line["width"] * 230 / 479, line["y"])
    expect(viewer.locator("output")).to_have_text(f"2024-03-20 14:00: {FRAME['Lower Weir'].iloc[230]:g}")

    submit_question(page, "Which node caused the surge at lower weir on 20 March?")
    expect(page.locator("#answer .answer")).to_contain_text(f"{MARKUP_NAME}. It peaks at")
    assert page.title() == "streasoner"


def test_options_apply_without_enter_and_examples_keep_uploads(page, tmp_path):
    frame = FRAME.copy()
    frame.loc["2024-03-12 05:00", "Mill"] = 777
    upload_river(page, tmp_path, frame)
    page.get_by_label("Question", exact=True).fill("When did Mill peak?")
    page.get_by_role("button", name="Read options: tables").click()
    page.get_by_label("Missing values").fill("777")
    page.get_by_role("button", name="Ask", exact=True).click()
    expect(page.locator("#answer .answer")).to_contain_text(f"{FRAME.Mill.max():g}")
    expect(page.locator("#network")).to_contain_text("1 missing")

    page.get_by_label("A river network").check()
    expect(page.locator("#network")).to_contain_text("6 nodes")
    page.get_by_label("What caused").check()
    expect(page.locator("#answer .result")).to_have_count(2)
    expect(get_latest_exchange(page).locator(".badge").first).to_have_text("supported")
    page.get_by_label("Your files").check()
    expect(page.locator("#network")).to_contain_text("4 nodes · 3 edges")


def test_image_or_edge_list_in_series_box_gets_message(page, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "chart.png")
    upload(page, "series", tmp_path / "chart.png")
    expect(page.locator("#network")).to_contain_text("chart.png is an image. The “Series” box")
    page.locator("#series").get_by_label("Clear").click()
    (tmp_path / "edges.csv").write_text("source,target\n12,11\n11,10\n")
    upload(page, "series", tmp_path / "edges.csv")
    expect(page.locator("#network")).to_contain_text("edges.csv looks like a graph's edge list. Put it in the “Graph”")


def test_server_listens_on_localhost_and_serves_no_other_file(server):
    connections = psutil.Process(server.process.pid).net_connections()
    assert [connection.laddr.ip for connection in connections if connection.status == "LISTEN"] == ["127.0.0.1"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for request, status in (
        (f"{server.address}gradio_api/file={server.directory / 'private.txt'}", 403),
        (urllib.request.Request(server.address, headers={"Host": "elsewhere.example"}), 400),
    ):
        with pytest.raises(urllib.error.HTTPError) as error:
            opener.open(request)
        assert error.value.code == status
