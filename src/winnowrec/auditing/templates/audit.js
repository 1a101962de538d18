// One list is shown at a time. The search filters all of them, and each button counts its matches.
const search = document.querySelector("#search");
const lists = [...document.querySelectorAll(".listing")].map((section) => {
  const button = document.createElement("button");
  search.before(button);
  const rows = [...section.querySelectorAll("tbody tr")].map((row) => ({
    row,
    text: [...row.cells].map((cell) => cell.textContent).join("\n").toLowerCase(),
  }));
  section.querySelector("h3").hidden = true;
  button.onclick = () => open(section);
  return { section, button, rows };
});

function open(chosen) {
  for (const { section, button } of lists) {
    section.hidden = section !== chosen;
    button.setAttribute("aria-pressed", section === chosen);
  }
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const { section, button, rows } of lists) {
    for (const { row, text } of rows) row.hidden = !words.every((word) => text.includes(word));
    const matches = rows.filter(({ row }) => !row.hidden).length;
    button.textContent = section.querySelector("h3").textContent + (words.length ? ` (${matches})` : "");
  }
}

search.oninput = filter;
search.hidden = false;
filter();
open(lists[0].section);
