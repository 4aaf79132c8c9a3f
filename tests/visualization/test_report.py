from xml.etree import ElementTree

from playwright.sync_api import expect


def test_report_shows_metrics_comparison_plots_and_replay(open_page, table_run):
    page = open_page(table_run.report)
    policy_names = page.locator("table:not(.failures) tr th:first-child")
    expect(policy_names).to_have_text(["", "table", "braitenberg", "random"])
    expect(page.locator(".failures tr th:first-child")).to_have_text(["", "failed episodes", "collision"])
    expect(page.get_by_text("Conditions that differ from the benchmark")).to_be_visible()
    straightness = table_run.evaluation["straightness"].value
    expect(page.locator(".metric-cards strong").nth(1)).to_have_text(f"{straightness:.3f}")
    for title in (
        "Straightness",
        "Training return",
        "TD error",
        "Fraction of states visited",
        "Position of a cylinder",
    ):
        expect(page.locator("svg", has_text=title)).to_be_visible()
    expect(page.locator("#clock")).not_to_contain_text("0.00 /")


def test_each_plot_of_the_report_is_a_file_with_labeled_axes(table_run):
    page = table_run.report.read_text()
    labels_by_name = {}
    for path in (table_run.folder / "plots").iterdir():
        document = path.read_text()
        assert document[document.index("<svg") :] in page
        # The label is the only text that is a direct child of an axis; tick labels are nested deeper.
        labels = [
            ElementTree.fromstring(document).find(f".//*[@id='matplotlib.axis_{axis}']/*/{{*}}text").text
            for axis in (1, 2)
        ]
        labels_by_name[path.name] = labels
    assert len(labels_by_name) == page.count("<svg")
    assert labels_by_name["training-episode-length.svg"] == ["environment steps", "mean length (steps)"]
    assert labels_by_name["trajectory-2.svg"] == ["x (m)", "y (m)"]


def test_report_fits_a_narrow_viewport(open_page, table_run):
    page = open_page(table_run.report)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
