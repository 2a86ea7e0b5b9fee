"use strict";
// Sorts and filters the tables. tables.py describes their data.

const PAGE_ROWS = 100;
const PLAIN_VIEW = { filter: "", column: null, descending: false, pages: 1 };
const PAIR = /^([^=]+)=(.+)$/s;
// A value may hold spaces and hyphens, so it ends only before another pair, an arrow, a bracket or a new clause.
const END_OF_VALUE = String.raw`(?=$|[,;:] | (\w+=|->|\())`;

// Splits a filter into words. Double quotes keep a space within a word. A hash is cut to the length that tables show.
function wordsOf(filter) {
  const words = filter.toLowerCase().match(/(?:"[^"]*"|\S)+/g) ?? [];
  return words.map((word) => word.replace(/"([^"]*)"/g, "$1").replace(/^(object=)?([\da-f]{12})[\da-f]{2,}$/, "$1$2"));
}

// Gives the test of one word for the lower-case texts of one column. A plain word may stand anywhere in a text.
// In name=value the value must be whole, and the name may be the column's heading.
function testFor(word, heading) {
  const [, name, value] = word.match(PAIR) ?? [];
  if (!name) return (text) => text.includes(word);
  const whole = new RegExp(`(?<!\\S)${word.replace(/[^\w]/g, "\\$&")}${END_OF_VALUE}`);
  return (text) => (name === heading && text.split(", ").includes(value)) || whole.test(text);
}

class Table {
  constructor(box) {
    this.name = box.dataset.name;
    this.input = box.querySelector("input");
    this.count = box.querySelector("output");
    this.hint = box.querySelector(".hint");
    this.more = box.querySelector(".more");
    this.data = box.querySelector("script");
    this.body = box.querySelector("tbody");
    this.headings = [...box.querySelectorAll("thead th")];
    this.names = this.headings.map((heading) => heading.textContent.toLowerCase());
    this.elements = [...this.body.rows];
    this.view = PLAIN_VIEW;

    this.input.hidden = false;
    this.input.addEventListener("input", () => {
      // All that is typed in one go is one step for Back.
      this.change({ filter: this.input.value, pages: 1 }, history.state?.typingIn !== this.name, this.name);
    });
    this.more.hidden = !box.dataset.isLong;
    this.more.addEventListener("click", () => this.change({ pages: this.view.pages + 1 }, false));
    this.headings.forEach((heading, column) => {
      const button = document.createElement("button");
      button.append(...heading.childNodes);
      heading.append(button);
      heading.addEventListener("click", () =>
        this.change({ column, descending: this.view.column === column && !this.view.descending, pages: 1 }),
      );
    });
    watchWidth(box);
  }

  // The data is parsed on first use, because a large table's would delay the opening of the page.
  get columns() {
    return (this.parsed ??= JSON.parse(this.data.textContent));
  }

  change(part, isNewStep = true, typingIn = null) {
    this.show({ ...this.view, ...part });
    history[isNewStep ? "pushState" : "replaceState"]({ ...currentViews(), typingIn }, "");
  }

  // The filter box, the headings and the rows are all drawn from one view, so they cannot disagree.
  show(view) {
    if (this.input.value !== view.filter) this.input.value = view.filter;
    if (JSON.stringify(view) === JSON.stringify(this.view)) return;
    this.view = view;
    this.headings.forEach((heading, column) => {
      heading.ariaSort = column !== view.column ? null : view.descending ? "descending" : "ascending";
    });
    // Where each arch has a column, arch=value chooses a column and not rows.
    const words = wordsOf(view.filter);
    const isChosen = (number) => this.headings[number].dataset.isArch && words.includes(`arch=${this.names[number]}`);
    const archWords = this.names.filter((_, number) => isChosen(number)).map((name) => `arch=${name}`);
    const rowWords = words.filter((word) => !archWords.includes(word));
    const rows = this.matchingRows(rowWords);
    this.hint.textContent = rows.length ? "" : this.whyNone(rowWords);
    if (view.column !== null) {
      const { ranks } = this.columns[view.column];
      rows.sort(view.descending ? (a, b) => ranks[b] - ranks[a] : (a, b) => ranks[a] - ranks[b]);
    }
    const shown = rows.slice(0, view.pages * Math.max(PAGE_ROWS, this.elements.length));
    this.body.replaceChildren(...shown.map((row) => this.elements[row] ?? this.makeRow(row)));
    this.headings.forEach((heading, number) => {
      if (!heading.dataset.isArch) return;
      heading.hidden = archWords.length > 0 && !isChosen(number);
      for (const row of this.body.rows) row.cells[number].hidden = heading.hidden;
    });
    this.count.textContent = `${shown.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
    this.more.hidden = shown.length === rows.length;
  }

  // The numbers of the rows that hold every word, each in any of their cells.
  matchingRows(words) {
    let rows = [...this.columns[0].ranks.keys()];
    for (const word of words) {
      const holders = this.columns.flatMap((column, number) => {
        column.lowerCase ??= column.texts.map((text) => text.toLowerCase());
        const holds = column.lowerCase.map(testFor(word, this.names[number]));
        return holds.includes(true) ? [{ holds, ranks: column.ranks }] : [];
      });
      rows = rows.filter((row) => holders.some(({ holds, ranks }) => holds[ranks[row]]));
    }
    return rows;
  }

  whyNone(words) {
    const word = words.find((each) => !this.matchingRows([each]).length);
    if (!word) return "No row has all of these words.";
    const [, name] = word.match(PAIR) ?? [];
    const isColumn = this.names.includes(name) || (name === "arch" && this.headings.some((each) => each.dataset.isArch));
    if (name && !isColumn && !this.matchingRows([`${name}=`]).length) return `This table does not show “${name}”.`;
    if (/^[\da-f]{12}$/.test(word) && !this.names.some((each) => each === "object" || each === "detail")) {
      return "This table does not show objects.";
    }
    return `No row has “${word}”.` + (name ? " After “=”, a value must be whole." : "");
  }

  makeRow(row) {
    const element = document.createElement("tr");
    this.columns.forEach(({ texts, ranks }, number) => {
      const cell = element.insertCell();
      cell.className = this.headings[number].className;
      cell.textContent = texts[ranks[row]];
    });
    return element;
  }
}

// A table that is wider than the window says so, and its box can then be scrolled from the keyboard.
function watchWidth(box) {
  const [scroller, table, hint] = [".scroll", "table", ".overflow"].map((name) => box.querySelector(name));
  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => {
      const fits = table.offsetWidth <= scroller.offsetWidth;
      scroller.classList.toggle("fits", fits);
      scroller.tabIndex = fits ? -1 : 0;
      hint.hidden = fits;
    }),
  );
  observer.observe(scroller);
  observer.observe(table);

  // Headings stick to the box that scrolls, and not to the window, so they are moved down as the window scrolls.
  const followWindow = () => table.style.setProperty("--scrolled", `${-scroller.getBoundingClientRect().top}px`);
  addEventListener("scroll", followWindow, { passive: true });
  new ResizeObserver(followWindow).observe(document.body);

  // A browser scrolls to the focus without regard for the sticky headings and first column that may cover it.
  table.addEventListener("focusin", ({ target }) => {
    const cell = target.closest("td, th + th");
    if (!cell || !target.matches(":focus-visible")) return;
    const corner = table.rows[0].cells[0];
    cell.style.scrollMargin = `${cell.matches("td") ? corner.offsetHeight : 0}px 0 0 ${corner.offsetWidth}px`;
    cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}

const tables = [...document.querySelectorAll(".table")].map((box) => new Table(box));

function currentViews() {
  return Object.fromEntries(tables.map((table) => [table.name, table.view]));
}

// Each entry of the browser's history keeps the view of every table. A new entry starts with the present ones.
function followHistory() {
  for (const table of tables) table.show(history.state?.[table.name] ?? table.view);
  history.replaceState(currentViews(), "");
}
addEventListener("pageshow", followHistory);
addEventListener("popstate", followHistory);

// A link from the map filters the list of targets, and Back undoes that.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-filter]");
  if (!link) return;
  event.preventDefault();
  link.closest("[popover]").hidePopover();
  history.pushState(null, "", link.hash);
  const targets = tables.find((table) => table.name === "targets");
  targets.change({ filter: link.dataset.filter, pages: 1 }, false);
  document.querySelector(link.hash).scrollIntoView();
  targets.input.focus({ preventScroll: true });
});

// The page behind a popover is dimmed and may be covered, so the popover closes when the focus leaves it.
document.addEventListener("focusin", ({ target }) => {
  const open = document.querySelector(":popover-open");
  if (open && !open.contains(target)) open.hidePopover();
});
