"""`kbake report`, as headless Chromium shows it."""

import pytest

import needs
from harness import cli, hip
from nights import two_nights

MARKUP = "</script><img src=x>&amp;\"'<!--"


@pytest.fixture(scope="module")
def browser():
    needs.module("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=needs.program("chromium")) as chromium:
        yield chromium


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    return two_nights(tmp_path_factory.mktemp("report") / "project")


@pytest.fixture
def show(browser, tmp_path):
    """Writes a report and opens it. It must ask for no other file, and raise no error."""
    path, events = tmp_path / "report.html", []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))

        def open_report(*arguments):
            run = cli("report", *arguments, "-o", path)
            assert run.status == 0, run.output
            page.goto(path.as_uri())
            return page

        yield open_report
    assert events == [path.as_uri()]


def rows(page, table):
    return page.locator(f"{table} tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.textContent))")


def test_the_page_shows_coverage_sizes_spills_and_changes(nights, show):
    page = show(nights.root / "dist", "--since", nights.root / "old")
    assert page.title() == "lib 1.1"
    assert rows(page, ".map") == [
        ["solver", "gfx90a", "gfx942"],
        ["fresh", "default only", "default only"],
        ["hungry", "default only", "default only"],
        ["scale", "tuned", "borrowed"],
        ["sized", "partial", "partial"],
        ["steady", "default only", "not applicable"],
        ["typed", "default only", "default only"],
    ]
    assert "compiled in: n" in page.locator(".map .partial").first.get_attribute("title")
    largest = rows(page, ".sizes tbody")[0]
    assert largest[0] == "hungry"
    assert largest[4] == f"{nights.manifest()['solvers']['hungry']['packed_bytes'] / 1024:.1f} KiB"
    assert sorted((row[0], row[3]) for row in rows(page, ".spills tbody")) == [
        ("gfx90a", "hungry"),
        ("gfx942", "hungry"),
    ]
    assert ["gfx908 is gone"] in rows(page, ".losses")
    assert ["gfx90a", "scale", "added", "config", "factor=3", ""] in rows(page, ".changes")
    assert page.locator("nav .alert").all_inner_texts() == ["lost coverage: 5", "new spills: 2"]


def test_without_an_earlier_build_there_are_no_changes(nights, show):
    page = show(nights.root / "old")
    assert page.locator("h2").all_inner_texts() == ["Coverage", "Sizes", "Spills"]
    assert "No kernel spills" in page.inner_text("#spills")


def test_100_000_targets_stay_a_small_page_that_can_be_searched_and_names_stay_text(project, show):
    quoted = MARKUP.replace("'", "''")
    project.variables["num_cu"] = 104
    declaration = (
        f"params:\n  mark: [plain, '{quoted}']\n  a: {list(range(250))}\n  b: {list(range(200))}\n"
        "default: {mark: plain, a: 0, b: 0}\nkernels: [{source: k.hip}]\n"
    )
    project.solver("wide", declaration, k_hip=hip("k"))
    project.solver("never", f"applies: arch.name == {MARKUP[:21]!r}\nkernels: [{{source: ../wide/k.hip}}]")
    project.build("dist_dir=old")
    assert project.build("configs=all").report["targets"] == 100_000

    page = show(project.root / "dist", "--since", project.root / "old")
    assert "100,000 targets" in page.inner_text("#totals")
    assert MARKUP[:21] in page.locator(".map .not-applicable").get_attribute("title")
    assert page.locator("*").count() < 1000
    page.click("#changes button")
    assert page.inner_text("#changes output") == "200 of 100,002 rows"
    page.fill("#changes input", "B=199 img a=249")
    assert [row[4] for row in rows(page, ".changes tbody")] == [f"mark={MARKUP} a=249 b=199"]
    assert page.locator("img").count() == 0
    assert page.locator("#changes button").is_hidden()
    assert len(cli("diff", project.root / "old", project.root / "dist").stdout.splitlines()) < 50


def test_a_failure_leaves_the_old_page_and_no_archive_is_overwritten(nights, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("old")
    cli("report", nights.root / "dist", "--since", tmp_path / "absent", "-o", page).refused("absent")
    assert page.read_text() == "old"
    cli("report", nights.root / "dist", "-o", nights.archive()).refused("ends in .html")
