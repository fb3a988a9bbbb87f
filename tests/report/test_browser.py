import shutil

import pytest

from sirea_audit.report.write import write_report
from tests.report import runs

REPORTS = ["passing", "failing", "marked_up"]
#: What Jenkins sends with a published report.
JENKINS_POLICY = "sandbox allow-same-origin; default-src 'none'; img-src 'self'; style-src 'self';"
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
#: Labels are fitted to Arial's widths, in which a digit is 0.556 em. A machine may have no such font.
HAS_ARIAL_METRICS = """() => {
    const pen = document.createElement('canvas').getContext('2d');
    pen.font = '1000px Arial, Helvetica, sans-serif';
    return Math.abs(pen.measureText('0').width - 556) < 2;
}"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    yield page
    page.close()


@pytest.fixture
def index(request, tmp_path):
    def write(name):
        write_report(request.getfixturevalue(name), tmp_path)
        return tmp_path / "index.html"

    return write


@pytest.mark.parametrize("name", REPORTS)
def test_the_page_is_silent_self_contained_and_fits_a_phone(page, index, name):
    events, url = [], index(name).as_uri()
    for kind in ("console", "pageerror", "dialog", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(url)
    page.evaluate(OPEN_ALL)
    assert events == [url]
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert page.locator("script, img, iframe, [onerror], [style]").count() == 0

    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(each => each.id)")
    targets = page.evaluate("[...document.links].map(link => link.getAttribute('href'))")
    assert len(ids) == len(set(ids))
    assert set(targets) <= {f"#{each}" for each in ids}

    cut_off = """[...document.querySelectorAll('svg text')].filter(text => {
        const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
        return Math.max(outer.left - inner.left, inner.right - outer.right, inner.bottom - outer.bottom) > 1;
    }).map(text => text.textContent)"""
    if page.evaluate(HAS_ARIAL_METRICS):
        assert page.evaluate(cut_off) == []


def test_the_first_screen_gives_the_verdict_the_failure_and_the_finding(page, index):
    page.goto(index("failing").as_uri())
    for text in (
        "FAIL",
        "Do not release",
        "harsh is below the fairness threshold",
        "needs 0.900",
        "Known findings",
    ):
        box = page.get_by_text(text).first.bounding_box()
        assert box["y"] + box["height"] <= 800, text


def test_a_link_from_a_failure_message_leads_to_the_check_and_on_to_its_evidence(page, index):
    page.goto(f"{index('failing').as_uri()}#check-4")
    check = page.locator(":target")
    assert "harsh is below the fairness threshold" in check.inner_text()
    assert 0 <= check.bounding_box()["y"] + 1 < 800
    check.get_by_role("link").click()
    assert page.locator(":target h3").inner_text() == "Rating, flipping gender, on generated-example"


def test_names_full_of_markup_are_shown_as_text(page, index):
    page.goto(index("marked_up").as_uri())
    cells, labels = (page.locator(selector).all_text_contents() for selector in ("td", "svg text"))
    assert set(runs.MARKUP[:5]) <= set(cells)
    assert set(runs.MARKUP[1:4]) <= set(labels)


def test_verdicts_tables_and_charts_read_under_a_strict_page_policy(page, index):
    file = index("failing")
    headers = {"Content-Type": "text/html", "Content-Security-Policy": JENKINS_POLICY}
    page.route("**/*", lambda route: route.fulfill(body=file.read_bytes(), headers=headers))
    page.goto(file.as_uri())
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "none"
    assert page.locator("h1").inner_text() == "✗ FAIL"
    row = page.locator("#rating-gender-generated-example tr", has_text="harsh").first
    assert "fail" in row.inner_text()
    assert page.evaluate("getComputedStyle(document.querySelector('svg path')).fill") == "none"


def test_print_shows_folded_detail_and_whole_tables(page, index):
    page.goto(index("failing").as_uri())
    page.emulate_media(media="print")
    hidden = (
        "[...document.querySelectorAll('.table')].filter(t => t.scrollHeight > t.clientHeight + 1).length"
    )
    assert page.evaluate(hidden) == 0
    if page.evaluate("CSS.supports('selector(::details-content)')"):
        assert page.evaluate("[...document.querySelectorAll('figure')].every(f => f.checkVisibility())")
