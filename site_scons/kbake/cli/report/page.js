"use strict";
// Sorts and filters the tables. tables.py describes their data.

const PAGE_ROWS = 100;
const PLAIN_VIEW = { filter: "", column: null, descending: false, pages: 1 };

// Splits a filter into words. Double quotes keep a space within a word.
function wordsOf(filter) {
  const words = filter.toLowerCase().match(/(?:"[^"]*"|\S)+/g) ?? [];
  return words.map((word) => word.replace(/"([^"]*)"/g, "$1"));
}

// Gives the test of one word for the lower-case texts of one column. A plain word may stand anywhere in a text.
// In name=value the value must be whole, and the name may be the column's heading.
function testFor(word, heading) {
  const [, name, value] = word.match(/^([^=]+)=(.+)$/s) ?? [];
  if (!name) return (text) => text.includes(word);
  const whole = new RegExp(`(?<!\\w)${word.replace(/[^\w]/g, "\\$&")}(?!\\w)`);
  return (text) => (name === heading && text.split(", ").includes(value)) || whole.test(text);
}

class Table {
  constructor(box) {
    this.name = box.dataset.name;
    this.input = box.querySelector("input");
    this.count = box.querySelector("output");
    this.more = box.querySelector(".more");
    this.data = box.querySelector("script");
    this.body = box.querySelector("tbody");
    this.headings = [...box.querySelectorAll("thead th")];
    this.elements = [...this.body.rows];
    this.view = PLAIN_VIEW;

    this.input.hidden = false;
    this.input.addEventListener("input", () => this.change({ filter: this.input.value, pages: 1 }));
    this.more.hidden = !box.dataset.isLong;
    this.more.addEventListener("click", () => this.change({ pages: this.view.pages + 1 }));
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

  change(part) {
    this.show({ ...this.view, ...part });
    history.replaceState(currentViews(), "");
  }

  // The filter box, the headings and the rows are all drawn from one view, so they cannot disagree.
  show(view) {
    if (this.input.value !== view.filter) this.input.value = view.filter;
    if (JSON.stringify(view) === JSON.stringify(this.view)) return;
    this.view = view;
    this.headings.forEach((heading, column) => {
      heading.ariaSort = column !== view.column ? null : view.descending ? "descending" : "ascending";
    });
    const rows = this.matchingRows(view.filter);
    if (view.column !== null) {
      const { ranks } = this.columns[view.column];
      rows.sort(view.descending ? (a, b) => ranks[b] - ranks[a] : (a, b) => ranks[a] - ranks[b]);
    }
    const shown = rows.slice(0, view.pages * Math.max(PAGE_ROWS, this.elements.length));
    this.body.replaceChildren(...shown.map((row) => this.elements[row] ?? this.makeRow(row)));
    this.count.textContent = `${shown.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
    this.more.hidden = shown.length === rows.length;
  }

  // The numbers of the rows that hold every word, each in any of their cells.
  matchingRows(filter) {
    let rows = [...this.columns[0].ranks.keys()];
    for (const word of wordsOf(filter)) {
      const holders = this.columns.flatMap((column, number) => {
        column.lowerCase ??= column.texts.map((text) => text.toLowerCase());
        const holds = column.lowerCase.map(testFor(word, this.headings[number].textContent.toLowerCase()));
        return holds.includes(true) ? [{ holds, ranks: column.ranks }] : [];
      });
      rows = rows.filter((row) => holders.some(({ holds, ranks }) => holds[ranks[row]]));
    }
    return rows;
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
  targets.change({ filter: link.dataset.filter, pages: 1 });
  document.querySelector(link.hash).scrollIntoView();
  targets.input.focus({ preventScroll: true });
});
