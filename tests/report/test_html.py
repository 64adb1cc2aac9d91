"""The HTML report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from iopath_bench.bench.kinds.ops.judge import with_bounds
from iopath_bench.cli.reports import render
from iopath_bench.report.text import printable
from tests.support.records import gemm, record


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    page, fetched, complaints = browser.new_page(), [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))  # such as a blocked fetch

    def open_page(record, width=1200):
        (path := tmp_path / "report.html").write_bytes(render(record, ".html"))
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path.as_uri())
        assert (fetched, complaints) == ([path.as_uri()], [])
        return page

    yield open_page
    page.close()


@pytest.mark.parametrize("command", ["audit", "compare", "fleet"])
@pytest.mark.parametrize("width", [360, 1200])
def test_it_fetches_nothing_fits_the_window_and_keeps_names_as_text(show, hostile, command, width):
    page = show(hostile[command], width)
    assert page.locator("script, img, a, iframe").count() == 0
    assert printable(hostile["text"]) in page.locator("main").text_content()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_it_draws_the_stages_to_scale_beside_the_demand(show, hostile):
    page = show(hostile["audit"])
    decode = page.locator(".bars .row", has_text="decode")
    bar, demand = (decode.locator(part).bounding_box() for part in (".bar", ".demand"))
    assert bar["width"] / (demand["x"] - bar["x"]) == pytest.approx(1800 / 4000, abs=0.02)
    assert "limit" in decode.inner_text()


def test_it_draws_throughput_and_the_gpu_over_time(show, hostile):
    page = show(hostile["audit"])
    for label in ("samples/s", "GPU busy"):
        chart = page.get_by_role("img", name=label)
        filled = chart.locator("polygon").bounding_box()["height"] / chart.bounding_box()["height"]
        assert filled == pytest.approx(1800 / 4000, abs=0.03)


def test_it_marks_the_bad_hop_and_no_other(show, hostile):
    tree = show(hostile["audit"]).locator(".tree").first
    widths = tree.locator("li").evaluate_all(
        "all => all.map(li => [li.innerText, getComputedStyle(li, '::before').borderBottomWidth])"
    )
    [marked] = [text for text, width in widths if width == "4px"]
    assert "Gen4 x8 of Gen4 x16" in marked
    assert tree.locator("li li").count() == 2  # those behind the switch


def test_the_roofline_puts_each_operator_under_its_roof(show):
    card = "NVIDIA H100 80GB HBM3"
    timings = [((8192,) * 3, 1.4e-3), ((1, 8192, 8192), 50e-6)]
    page = show(record("bench", benchmarks=with_bounds([gemm(*one, card) for one in timings])), 360)
    large, thin = (circle.bounding_box() for circle in page.locator(".plot circle").all())
    roof = page.locator(".plot .roof").last.bounding_box()
    assert roof["y"] < large["y"] + large["height"] / 2 < thin["y"]
    assert thin["x"] < roof["x"] < large["x"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
