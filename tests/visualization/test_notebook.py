"""The display of results in a notebook, and the example notebook."""

import dataclasses
import pickle
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from playwright.sync_api import expect

import jink
from jink.studies.api import Findings

NOTEBOOK_PATH = Path(__file__).parents[2] / "examples" / "q_learning.ipynb"
MARKUP_NAME = '"></iframe><img src=x onerror=alert(1)>'
# These are the claims of the notebook's text.
ASSERTIONS = """
assert tables[-1, state].argmin() == 0
assert changes[-5:].max() < changes[0] / 10
q_means, sarsa_means = (seed_results.mean(axis=0) for seed_results in results.values())
assert (sarsa_means < q_means).all(), (q_means, sarsa_means)
"""


def write_outputs(*fragments):
    path = Path("outputs.html")
    path.write_text("<!doctype html><meta charset='utf-8'>" + "".join(fragments), encoding="utf-8")
    return path


def test_example_notebook_runs_and_displays_its_results(open_page):
    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(ASSERTIONS))
    NotebookClient(notebook, extra_arguments=["--HistoryManager.enabled=False"]).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    bundles = [output.data for output in outputs if "data" in output]
    assert sum("image/png" in bundle for bundle in bundles) == 3

    page = open_page(write_outputs(*(bundle.get("text/html", "") for bundle in bundles)))
    expect(page.get_by_text("select_greedy_actions, on 200 unseen")).to_be_visible()
    expect(page.locator("progress")).to_have_attribute("value", "1.000")  # one bar, updated in place
    expect(page.get_by_text("drive · table: finished in")).to_be_visible()
    expect(page.frame_locator("[title=Replay]").locator("#clock")).to_contain_text("/")
    expect(page.frame_locator("[title=Report]").locator("h1")).to_have_text("Learning to drive: table")


def test_policy_name_stays_text_and_the_replay_is_isolated(open_page):
    policy = dataclasses.replace(jink.load_policy("braitenberg"), name=MARKUP_NAME)
    replay = jink.replay(policy, episode_s=1)
    replay.page.unlink()
    page = open_page(write_outputs(jink.evaluate(policy, 2, episode_s=1)._repr_html_(), replay._repr_html_()))
    expect(page.locator("p").first).to_contain_text(MARKUP_NAME)
    expect(page.frame_locator("iframe").locator("h1")).to_contain_text(MARKUP_NAME)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.querySelector('iframe').contentDocument") is None


def test_replay_is_a_list_of_recordings():
    replay = jink.replay("braitenberg", episode=3, episode_s=1)
    assert [recording.episode for recording in pickle.loads(pickle.dumps(replay))] == [3]
    no_failures = jink.replay("braitenberg", failures=True, episodes=2, episode_s=0.1)
    assert no_failures == []
    assert no_failures._repr_html_() == "No episode failed."


def test_study_displays_its_page(open_page):
    Path("study.html").write_text('<h1 title="a & b">Study</h1>')
    findings = Findings("", Path("study.html"), Path("results.csv"), [])
    page = open_page(write_outputs(findings._repr_html_()))
    expect(page.frame_locator("iframe").locator("h1")).to_have_attribute("title", "a & b")
