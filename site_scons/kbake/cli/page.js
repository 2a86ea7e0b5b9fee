"use strict";
// A long table keeps its rows as data, and draws only a page of those that hold every word of the filter.
for (const box of document.querySelectorAll(".long")) {
  const [input, body, count, more, data] = ["input", "tbody", "output", "button", "script"].map((name) =>
    box.querySelector(name),
  );
  const page = body.rows.length;
  let rows, texts, matches;

  function load() {
    rows ??= JSON.parse(data.textContent);
    texts ??= rows.map((row) => row.join(" ").toLowerCase());
    matches ??= rows;
  }

  function showMore() {
    for (const row of matches.slice(body.rows.length, body.rows.length + page)) {
      const line = body.insertRow();
      for (const cell of row) line.insertCell().textContent = cell;
    }
    count.textContent = `${body.rows.length.toLocaleString("en")} of ${matches.length.toLocaleString("en")} rows`;
    more.hidden = body.rows.length === matches.length;
  }

  input.addEventListener("input", () => {
    load();
    const words = input.value.toLowerCase().split(/\s+/);
    matches = rows.filter((_, n) => words.every((word) => texts[n].includes(word)));
    body.replaceChildren();
    showMore();
  });
  more.addEventListener("click", () => {
    load();
    showMore();
  });
  input.hidden = more.hidden = false;
}
