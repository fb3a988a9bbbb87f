import io
import shutil
from dataclasses import replace

import numpy as np
import pytest

from sirea_audit import __version__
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
OFF_THE_EDGE = """[...document.querySelectorAll('.table')]
    .filter(table => table.scrollWidth > table.clientWidth + 1).map(table => table.ariaLabel)"""
#: The focused element has an outline, is on the screen, and nothing covers it.
FOCUS_IS_SEEN = """() => {
    const focused = document.activeElement, box = focused.getClientRects()[0];
    const onTop = document.elementFromPoint(box.left + box.width / 2, box.top + Math.min(box.height / 2, 8));
    return getComputedStyle(focused).outlineStyle != 'none' && focused.contains(onTop);
}"""
#: The labels of a chart that lie over one another.
COLLIDING = """[...document.querySelectorAll('svg')].flatMap(chart => {
    const boxes = [...chart.querySelectorAll('text')].map(t => [t.textContent, t.getBoundingClientRect()]);
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
    return boxes.filter(([, a], at) => boxes.slice(0, at).some(([, b]) => overlap(a, b))).map(([t]) => t);
})"""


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
    assert page.evaluate(OFF_THE_EDGE) == []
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
        assert page.evaluate(COLLIDING) == []


@pytest.mark.parametrize("width", [1280, 400])
def test_the_first_screen_says_what_may_ship_and_gives_the_gravest_failure(page, index, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(index("failing").as_uri())
    parts = [page.get_by_text(text).first for text in ("Must not ship", "May ship")]
    for part in (*parts, page.locator("article.card").first, page.locator(".gauge svg").first):
        box = part.bounding_box()
        assert box["y"] + box["height"] <= 800, part


@pytest.mark.parametrize("width", [1280, 400])
def test_the_keyboard_alone_leads_from_a_check_to_its_evidence(page, index, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(index("failing").as_uri())

    def tab_to(selector):
        for _ in range(8):
            page.keyboard.press("Tab")
            assert page.evaluate(FOCUS_IS_SEEN)
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to(".check > summary")
    page.keyboard.press("Enter")
    tab_to(".diagnosis a")
    page.keyboard.press("Enter")
    assert page.locator(":target figure").first.is_visible()
    tab_to(":target *")


def test_a_phone_shows_each_figure_with_the_names_of_its_row_and_column(page, index):
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(index("failing").as_uri())
    page.evaluate(OPEN_ALL)
    row = page.get_by_role("region", name="Worst-hit instances").first.locator("tbody tr").first
    figure = row.locator("td.n").last
    for cell in (row.locator("td").first, figure):
        assert 0 <= cell.bounding_box()["x"] <= 400 - cell.bounding_box()["width"]
    assert "STS" in figure.evaluate("cell => getComputedStyle(cell, '::before').content")


def test_a_run_of_many_audits_opens_only_its_problems_and_its_index_reaches_every_exhibit(page, index):
    page.goto(index("failing").as_uri())
    assert page.locator("figure:visible").count() == 0
    for chapter in ("Individuals", "Groups"):
        page.get_by_role("heading", name=chapter, exact=True).click()
    opened = page.locator("section:has(> figure:visible)").evaluate_all("s => s.map(e => e.id)")
    assert [anchor.split("-")[:2] for anchor in opened] == [["rating", "gender"], ["groups", "users"]]
    page.get_by_role("heading", name="Index", exact=True).click()
    links = page.locator("#index li a")
    assert links.count() == page.locator("figure").count() > 50
    links.filter(has_text="item characteristic curves").first.click()
    assert page.locator(":target svg").first.is_visible()


@pytest.mark.parametrize(("scheme", "dark"), [("light", False), ("dark", True)])
def test_text_and_charts_follow_the_colour_scheme(page, index, scheme, dark):
    image = pytest.importorskip("PIL.Image", reason="needs Pillow")
    page.emulate_media(color_scheme=scheme)
    page.goto(index("passing").as_uri())
    page.evaluate(OPEN_ALL)
    for part in (".banner", "figure svg", "figure table"):
        grey = np.array(image.open(io.BytesIO(page.locator(part).first.screenshot())).convert("L"))
        assert (np.median(grey) < 60) if dark else (np.median(grey) > 200), part
        assert np.ptp(grey) > 150, part


def test_a_link_from_a_failure_message_leads_to_the_check_and_on_to_its_evidence(page, index):
    page.goto(f"{index('failing').as_uri()}#check-4")
    check = page.locator(":target")
    assert "harsh" in check.inner_text()
    assert 0 <= check.bounding_box()["y"] + 1 < 800
    check.get_by_role("link").click()
    assert page.locator(":target figure").first.is_visible()
    assert (
        page.locator("details:has(> :target) > summary h3").inner_text()
        == "Rating, flipping gender, on generated-example"
    )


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
    assert page.locator("h1").inner_text().startswith("Must not ship: harsh")
    page.evaluate(OPEN_ALL)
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


def test_a_dozen_checks_and_the_line_to_sign_fit_the_first_printed_page(page, failing, tmp_path):
    checks = [replace(check, id=f"check-{at}") for at, check in enumerate(failing.checks[2:] * 3)]
    write_report(replace(failing, checks=tuple(checks), doubts=()), tmp_path)
    # A4 less the page's margins.
    page.set_viewport_size({"width": 703, "height": 1001})
    page.emulate_media(media="print")
    page.goto((tmp_path / "index.html").as_uri())
    tops = "all => all.map(each => each.getBoundingClientRect().top)"
    [line], rows, diagnoses = (
        page.locator(part).evaluate_all(tops) for part in (".signature", ".check > summary", ".diagnosis")
    )
    assert len(rows) == 12
    if page.evaluate("CSS.supports('selector(::details-content)')"):
        assert max(rows) < line < min(1001 - 20, *diagnoses)


def test_a_print_is_light_and_names_the_models_the_data_and_the_version_on_every_page(page, index):
    page.goto(index("passing").as_uri())
    page.emulate_media(media="print", color_scheme="dark")
    assert (
        page.locator(".banner").evaluate("each => getComputedStyle(each).backgroundColor")
        == "rgb(255, 255, 255)"
    )
    footer = page.evaluate("[...document.styleSheets[0].cssRules].at(-1).cssText")
    places = [
        page.locator("header > p").first.inner_text(),
        *[footer] * page.evaluate("'CSSMarginRule' in window"),
    ]
    for text in places:
        for name in ("mild, middling, harsh", "generated-example", f"sirea-audit {__version__}"):
            assert name in text
