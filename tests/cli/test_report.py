"""`kbake report`, as headless Chromium and Firefox show it."""

import pytest

import needs
from harness import Project, cli, hip
from nights import HUNGRY, two_nights

MARKUP = "</script><img src=x>&amp;\"'<!--"
LONG_NAME = "ConvHipImplicitGemmBwdDataV4R1XdlopsWithPaddedGemmAndAVeryLongTail"
WIDE = """\
description: Keeps many values live. <b>Slow</b> on purpose.
problem: {n: int}
params: {tile: [8, 32, 128], live: [8, 160]}
valid: [live == 8 or tile > 8]
default: {tile: 8, live: 8}
kernels: [{source: h.hip, options: [-O2], defines: {LIVE: "${live}", N: "${n}"}}]
"""

# For each visible text, the contrast with the nearest background that is not transparent, as WCAG 2 defines it.
CONTRASTS = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (c) => (c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4;
  const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b);
  const behind = (element) => {
    const colour = channels(getComputedStyle(element).backgroundColor);
    return colour[3] === 0 ? behind(element.parentElement) : colour;
  };
  const found = [];
  for (const element of document.querySelectorAll("body :not(script)")) {
    const hasText = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
    const parts = element.matches("input") ? [null, "::placeholder"] : hasText ? [null, "::after"] : [];
    for (const part of parts) {
      const colours = [channels(getComputedStyle(element, part).color), behind(element)];
      const [low, high] = colours.map(luminance).sort((a, b) => a - b);
      found.push([colours.some((each) => each.length > 3) ? 0 : (high + 0.05) / (low + 0.05), element.textContent]);
    }
  }
  return found;
}"""

# Whether nothing covers an element, near its top left corner and near its bottom right one.
IS_IN_VIEW = """(element) => {
  const { left, top, right, bottom } = element.getBoundingClientRect();
  const points = [[left + 3, top + 3], [right - 3, bottom - 3]];
  return points.every(([x, y]) => element.contains(document.elementFromPoint(x, y)));
}"""


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser(request):
    needs.module("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        options = {"executable_path": needs.program(request.param)}
        if request.param == "chromium":
            launched = driver.chromium.launch(**options)
        else:  # this channel drives an unpatched Firefox
            no_kept_pages = {"browser.sessionhistory.max_total_viewers": 0}  # which the driver loses track of
            launched = driver.firefox.launch(channel="moz-firefox", firefox_user_prefs=no_kept_pages, **options)
        with launched:
            yield launched


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    return two_nights(tmp_path_factory.mktemp("report") / "project")


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A partial solver with a long name and every origin, whose configs share objects. It lost tuning, and grew."""
    project = Project(tmp_path_factory.mktemp("wide") / "project").with_scale()
    project.variables |= {"arch": "gfx90a,gfx942", "num_cu": 104}
    project.write("arch_profiles/gfx942.yaml", "num_cu: [304]\nwave_size: 64\nlds_bytes: 65536\ntuning_from: gfx90a\n")
    project.solver(LONG_NAME, WIDE, h_hip=HUNGRY, tuning__rows_csv="arch,num_cu,n,tile,live\ngfx90a,104,5,128,8\n")
    project.build("dist_dir=old")
    (project.root / "kernels/scale/tuning/gfx90a.csv").unlink()
    project.build("configs=all")
    return project.root


@pytest.fixture
def show(browser, tmp_path):
    """Writes a report and opens it. It must ask for no other file, and raise no error."""
    path, events = tmp_path / "report.html", []
    with browser.new_context(offline=True, has_touch=True) as context:
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))

        def open_report(*arguments):
            run = cli("report", *arguments, "-o", path)
            assert run.status == 0, run.output
            page.goto(path.as_uri())
            return page

        yield open_report
    assert {event.partition("#")[0] for event in events} <= {path.as_uri()}


def rows(page, table):
    return page.locator(f"{table} tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.textContent))")


def column(page, table, heading):
    headings, *cells = rows(page, table)
    return [row[headings.index(heading)] for row in cells]


def filter_box(page, table):
    return page.locator(f".table:has({table}) input")


def test_the_page_shows_coverage_sizes_spills_and_changes(nights, show):
    page = show(nights.root / "dist", "--since", nights.root / "old", "--max-growth", "1M")
    assert page.title() == "lib 1.1"
    cells = page.locator(".map tbody tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText))")
    assert cells == [
        ["fresh", *["complete\nnothing to tune"] * 2, "not built"],
        ["hungry", *["complete\nnothing to tune"] * 2, "gone"],
        ["retired", "gone", "not built", "gone"],
        ["scale", "complete\ntuned", "complete\nborrowed from gfx90a", "gone"],
        ["sized", *["partial\nnothing to tune"] * 2, "gone"],
        ["steady", "complete\nnothing to tune", "not applicable", "gone"],
        ["typed", *["complete\nnothing to tune"] * 2, "gone"],
    ]
    assert rows(page, ".map thead") == [["Solver", "gfx90a", "gfx942", "gfx908"]]
    packed = nights.manifest()["solvers"]["hungry"]["packed_bytes"]
    assert column(page, ".sizes", "Solver")[0] == "hungry"
    assert column(page, ".sizes", "gfx90a")[0] == f"{packed / 1024:.1f} KiB"
    assert {tuple(row[:3]) for row in rows(page, ".spills tbody")} == {
        ("hungry", arch, "hungry") for arch in ("gfx90a", "gfx942")
    }
    assert ["lost coverage", "gfx908", "", "gfx908 is gone"] in rows(page, ".losses")
    assert ["gfx90a", "scale", "added", "config", "factor=3", ""] in rows(page, ".changes")
    assert ["gfx90a", "scale", "changed", "tuning", "n=1024", "factor=2 -> factor=3; 104 CUs"] in rows(page, ".changes")
    assert page.locator("nav .alert").all_inner_texts() == ["lost coverage: 5", "new spills: 2"]


def test_without_an_earlier_build_there_are_no_changes(nights, show):
    page = show(nights.root / "old")
    assert page.locator("h2").all_inner_texts() == ["Coverage", "Spills", "Sizes", "Targets"]
    assert "No kernel spills" in page.inner_text("#spills")


def test_lost_tuning_and_growth_are_flagged_and_so_is_a_sound_night(wide, show):
    page = show(wide / "dist", "--since", wide / "old")
    assert page.locator("nav .alert").all_inner_texts() == ["lost tuning: 2", "new spills: 2", "grew over 10%: 2"]
    lost = ["lost tuning", "gfx90a", "scale", "is no longer tuned for n=1024", "factor=2", "factor=1 (default)"]
    assert lost in rows(page, ".losses")
    assert "default only" in page.locator(".map").get_by_role("button", name="scale on gfx90a").inner_text()
    page = show(wide / "dist", "--since", wide / "dist")
    assert page.locator("nav .alert").count() == 0
    assert "no lost coverage or tuning" in page.inner_text("nav")


def test_every_target_is_listed_with_its_origin_and_figures(wide, show):
    page = show(wide / "dist")
    listed = {each["name"]: each for path in (wide / "dist").iterdir() for each in cli("list", path, "--json").json}
    assert sorted(column(page, ".targets", "Target")) == sorted(listed)
    for *_, size, vgprs, sgprs, spills, lds, entry, short_hash, name in rows(page, ".targets tbody"):
        (found,) = listed[name]["objects"]
        assert short_hash == found["sha256"][:12]
        figures = found["entries"][entry]
        spilt = figures["vgpr_spills"] + figures["sgpr_spills"]
        assert size == f"{found['size'] / 1024:.1f} KiB"
        assert list(map(int, (vgprs, sgprs, spills, lds))) == [
            figures["vgprs"],
            figures["sgprs"],
            spilt,
            figures["lds_bytes"],
        ]
    for arch, best in (("gfx90a", "tuned"), ("gfx942", "borrowed")):
        filter_box(page, ".targets").fill(f"convhip ARCH={arch} live=8")
        origins = dict(zip(column(page, ".targets", "Config"), column(page, ".targets", "Origin"), strict=True))
        assert origins == {"tile=8 live=8": "default", "tile=32 live=8": "packaged", "tile=128 live=8": best}
    filter_box(page, ".targets").fill("live=1")
    assert rows(page, ".targets tbody") == []


def test_a_spill_names_every_target_that_uses_its_object(wide, show):
    page = show(wide / "dist")
    filter_box(page, ".spills").fill("gfx90a")
    users = [
        each["name"]
        for each in cli("list", *wide.glob("dist/*gfx90a*"), "--json").json
        if each["config"].get("live") == 160
    ]
    assert (len(users), len(set(column(page, ".spills", "Object")))) == (2, 1)
    assert column(page, ".spills", "Used by target") == users
    assert min(map(int, column(page, ".spills", "Spilled VGPRs"))) > 0


def test_every_table_sorts_and_filters(wide, show):
    page = show(wide / "dist", "--since", wide / "old")
    names = page.locator("table").evaluate_all("tables => tables.map(table => `.${table.className}`)")
    assert len(names) == 6
    for name in names:
        before = rows(page, f"{name} tbody")
        first = [row[0] for row in before]
        for descending in (False, True):
            page.locator(f"{name} thead th").first.click()
            assert [row[0] for row in rows(page, f"{name} tbody")] == sorted(first, key=str.lower, reverse=descending)
        word = "gfx942" if name == ".spills" else "scale"
        filter_box(page, name).fill(word)
        assert before != sorted(rows(page, f"{name} tbody")) == sorted(row for row in before if word in " ".join(row))


def test_numbers_sort_as_numbers_even_within_a_text(wide, show):
    page = show(wide / "dist")
    page.locator(".targets").get_by_role("button", name="VGPRs").press("Enter")
    counts = column(page, ".targets", "VGPRs")
    assert counts == sorted(counts, key=int) != sorted(counts)
    filter_box(page, ".targets").fill("live=8 gfx90a")
    page.locator(".targets").get_by_role("button", name="Config").click()
    assert column(page, ".targets", "Config") == [f"tile={tile} live=8" for tile in (8, 32, 128)]
    assert page.locator(".targets [aria-sort=ascending]").all_inner_texts() == ["Config"]


def test_back_keeps_the_filter_and_the_rows_in_step(wide, show):
    page = show(wide / "dist")
    box = filter_box(page, ".targets")

    def state():
        return box.input_value(), rows(page, ".targets tbody")

    box.fill("factor=3")
    page.locator(".targets").get_by_role("button", name="Arch").dblclick()
    filtered = state()
    assert column(page, ".targets", "Arch") == ["gfx942", "gfx90a"]
    for leave in (lambda: page.goto("about:blank"), lambda: page.click("nav a[href='#sizes']")):
        leave()
        page.go_back()
        assert state() == filtered
    page.reload()
    assert state() == filtered

    page.get_by_role("button", name="scale on gfx942").click()
    page.get_by_role("link", name="List its 4 targets").click()
    assert box.input_value() == "solver=scale arch=gfx942"
    assert [row[:2] for row in rows(page, ".targets tbody")] == [["scale", "gfx942"]] * 4
    page.go_back()
    assert state() == filtered


def test_back_undoes_a_sort_and_then_all_that_was_typed(wide, show):
    page = show(wide / "dist")
    box, states = filter_box(page, ".targets"), []
    for step in (lambda: box.press_sequentially("scale"), page.locator(".targets thead th").nth(1).dblclick):
        states.append((box.input_value(), rows(page, ".targets tbody")))
        step()
    page.evaluate("history.back()")
    page.locator(".targets [aria-sort=ascending]").wait_for()
    for state in reversed(states):
        page.evaluate("new Promise(done => (addEventListener('popstate', () => done()), history.back()))")
        assert (box.input_value(), rows(page, ".targets tbody")) == state


def test_one_filter_works_in_every_table_or_says_why_not(wide, show):
    page = show(wide / "dist", "--since", wide / "old")
    (spilling, *_) = (
        each for each in cli("list", *wide.glob("dist/*gfx942*"), "--json").json if each["config"].get("live") == 160
    )
    hints = {}
    for name in (".map", ".losses", ".changes", ".spills", ".sizes", ".targets"):
        box = page.locator(f".table:has({name})")
        for words in ("arch=gfx942", f"solver={LONG_NAME}", page.inner_text("#targets code")):
            box.locator("input").fill(words)
            assert rows(page, f"{name} tbody") and not box.locator(".hint").inner_text(), (name, words)
        box.locator("input").fill("arch=gfx942")
        assert "gfx90a" not in page.inner_text(name).replace("from gfx90a", "")
        box.locator("input").fill(spilling["objects"][0]["sha256"])
        hints[name] = box.locator(".hint").inner_text()
    assert {name for name in hints if hints[name] == "This table does not show objects."} == {
        ".map",
        ".losses",
        ".sizes",
    }
    assert {name for name in hints if not hints[name]} == {".changes", ".spills", ".targets"}
    filter_box(page, ".sizes").fill("origin=tuned")
    assert page.inner_text(".table:has(.sizes) .hint") == "This table does not show “origin”."


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """A map that is wider and higher than a small window, with long descriptions."""
    project = Project(tmp_path_factory.mktemp("many") / "project")
    project.write("kernels/k.hip", hip("k"))
    declaration = "params: {mode: [row, row-major, row major]}\ndefault: {mode: row}\nkernels: [{source: ../k.hip}]\n"
    for number in range(8):
        project.solver(f"solver_{number}", f"description: {'word ' * 190}\n{declaration}")
    project.build("arch=gfx908,gfx90a,gfx942,gfx1100", "configs=all")
    return project.root / "dist"


def test_a_whole_value_is_not_the_start_of_another(many, show):
    filter_box(page := show(many), ".targets").fill("mode=row")
    assert set(column(page, ".targets", "Config")) == {"mode=row"}


def test_headings_and_the_focus_stay_in_view_in_a_small_window(many, show):
    page = show(many)
    page.set_viewport_size({"width": 375, "height": 300})
    page.locator(".targets tbody tr").nth(40).scroll_into_view_if_needed()
    page.wait_for_function(f"() => ({IS_IN_VIEW})(document.querySelector('.targets th'))")
    page.locator(".map tbody button").first.focus()
    for key in ["Tab"] * 31 + ["Shift+Tab"] * 31:
        page.keyboard.press(key)
        page.wait_for_function(f"() => ({IS_IN_VIEW})(document.activeElement)", timeout=5000)
    page.keyboard.press("Enter")
    assert page.get_by_role("dialog").get_by_role("heading").evaluate(IS_IN_VIEW)
    for _ in range(3):  # to the link, to Close, and past it
        page.keyboard.press("Tab")
        page.wait_for_function(f"() => ({IS_IN_VIEW})(document.activeElement)", timeout=5000)
    assert page.get_by_role("dialog").count() == 0


def test_a_cell_says_why_by_keyboard_and_by_touch(wide, show):
    page = show(wide / "dist")
    cell, why = page.get_by_role("button", name=f"{LONG_NAME} on gfx942: partial, borrowed"), page.get_by_role("dialog")
    can_tap = page.context.browser.browser_type.name == "chromium"  # Firefox's driver has no touch
    for ask in (lambda: cell.press("Enter"), cell.tap if can_tap else cell.click):
        assert why.count() == 0
        ask()
        for words in ("compiled in: n", "Keeps many values live. <b>Slow</b> on purpose.", "1 borrowed row"):
            assert words in why.inner_text()
        page.keyboard.press("Escape")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_aa_asks_for(nights, wide, show, scheme):
    for root, old in ((nights.root, "old"), (wide, "dist")):
        page = show(root / "dist", "--since", root / old)
        if scheme == "dark":  # Firefox cannot be told to prefer it
            page.evaluate("for (const rule of document.styleSheets[0].cssRules) if (rule.media) rule.media = 'all'")
        assert (page.evaluate("getComputedStyle(document.body).color") == "rgb(27, 31, 36)") == (scheme == "light")
        page.locator(".targets thead th").first.click()
        contrasts = page.evaluate(CONTRASTS)
        assert len(contrasts) > 500
        assert min(contrasts)[0] >= 4.5, min(contrasts)


def test_long_names_leave_room_for_the_map_in_a_narrow_window(wide, show):
    page = show(wide / "dist", "--since", wide / "old")
    page.set_viewport_size({"width": 375, "height": 600})
    page.locator("#targets .overflow").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    last = page.locator(".map tbody td").last.bounding_box()
    assert last["x"] + last["width"] <= 375
    cut = "e => e.scrollHeight > e.clientHeight || e.matches('th, td') && e.scrollWidth > e.clientWidth"
    assert page.locator(".scroll, th, td").evaluate_all(f"all => all.filter({cut}).map(e => e.textContent)") == []


def test_without_scripts_the_rows_and_reasons_are_still_there(browser, wide, tmp_path):
    assert cli("report", wide / "dist", "-o", tmp_path / "report.html").status == 0
    text = (tmp_path / "report.html").read_text()
    (tmp_path / "report.html").write_text(text.replace("sha256-", "sha256-0", 1))  # so its policy forbids the script
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator(".targets tbody tr").count() == 18
        assert page.get_by_role("searchbox").count() == 0
        page.locator(".map button").first.click()
        assert "compiled in: n" in page.get_by_role("dialog").inner_text()


@pytest.mark.parametrize("name", ["lib-1.1-kdb", "lib_gfx90a.kpack"])
def test_kernel_dbs_and_kpacks_list_their_entries(nights, show, name):
    page = show(nights.root / "dist" / name)
    assert "hungry" in column(page, ".spills", "Entry point")
    assert set(page.locator(".map .badge + .badge").all_inner_texts()) == {"not known"}
    assert f"{len(rows(page, '.targets tbody'))} targets" in page.inner_text("#totals")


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
    assert MARKUP[:21] in page.locator("[popover]").first.text_content()
    assert page.locator("*").count() < 3000
    changes = page.locator(".table:has(.changes)")
    changes.get_by_text("Show more rows").click()
    assert changes.locator("output").inner_text() == "200 of 100,002 rows"
    for table, heading in ((".changes", "What"), (".targets", "Config")):
        filter_box(page, table).fill("B=199 img a=249")
        assert column(page, table, heading) == [f"mark={MARKUP} a=249 b=199"]
    assert page.locator("img").count() == 0
    assert changes.get_by_text("Show more rows").is_hidden()
    filter_box(page, ".targets").fill("")
    page.locator(".targets").get_by_role("button", name="Config").dblclick()
    assert column(page, ".targets", "Config")[0] == "mark=plain a=249 b=199"
    assert len(cli("diff", project.root / "old", project.root / "dist").stdout.splitlines()) < 50


def test_a_failure_leaves_the_old_page_and_no_archive_is_overwritten(nights, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("old")
    cli("report", nights.root / "dist", "--since", tmp_path / "absent", "-o", page).refused("absent")
    assert page.read_text() == "old"
    cli("report", nights.root / "dist", "-o", nights.archive()).refused("ends in .html")
