// Lays out the content that content.py describes.

const MOST_LINKS = 200, WIDE_TEXT = 28;
const narrow = matchMedia("(max-width: 800px)");
let content = JSON.parse(byId("content").textContent);

const anchor = ({ href, label }) => make("a", { href, target: href.startsWith("?") ? "" : "_blank" }, label);
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? make("code", part) : part));
// A name that is too long for its line breaks between its parts.
const breakable = (text) => text.split(/(?<=[a-z\d][_/[]|::)/i).flatMap((part, i) => [i > 0 && make("wbr"), part]);
const panel = ({ half }, key, ...children) => make(`section.panel.${half ? "half" : ""}`, { key }, children);

function link({ href, label, note, tone, current }) {
  return make(`a.${tone}`, { key: href, href, title: label, ariaCurrent: current ? "page" : null }, label, make("small", note));
}

function bars(shares) {
  return make("div.shares", shares.map(({ name, share, amount }) => [
    make("span", name),
    make(`progress.${name === "unexplained" ? "calm" : ""}`, { value: share, ariaHidden: "true" }),
    make("span", `${Math.round(100 * share)}%`),
    make("span.dim", amount),
  ]));
}

function tiles(all) {
  return all.map(({ label, value, note, tone }) => make(`div.tile.${tone}`, label, make("b", value), note));
}

// The daemon's address is the page's own, whatever proxy or tunnel lies between.
function command({ label, before, after }) {
  const url = new URL(".", location).href.replace(/\/$/, "");
  const word = /^[\w:/.-]+$/.test(url) ? url : `'${url.replaceAll("'", "'\\''")}'`;
  return make("div.command", make("p.dim", label), copyable(`${before} ${word} ${after}`.trim()));
}

function card(one) {
  const key = `card ${one.id}`, kind = `panel.card.${one.tone}.${one.chosen ? "chosen" : ""}`;
  const head = [
    make("div.badges", one.badges.map((text) => make("span.badge", text)), one.job && anchor(one.job), make("span.dim", one.when)),
    make("p.summary", one.summary),
  ];
  const advice = one.advice && make("p.advice", withCode(one.advice));
  if (!one.evidence.length && !one.ledger.length) return make(`div.${kind}`, { key }, head, advice);
  const fact = ([label, value]) =>
    make(label.length + value.length > 38 ? "div.long" : "div", { key: label }, make("dt", label),
      make("dd", value.split("\n").map((line) => make("p", line))));
  return make(`details.${kind}`, { key, open: one.unfolded }, make("summary", head), advice, make("div.account",
    one.ledger.length + one.links.length > 0 && make("section",
      one.ledger.length > 0 && [make("h3", one.ledger_title), bars(one.ledger)],
      make("p.links", one.links.map(anchor)),
      one.accept && make("div.accept", { key: "accept" }, acceptButton(one.id), command(one.accept),
        content.needs_token && make("p.dim", withCode("This daemon has a token: add `--token-file FILE`, or set `JITTERSCOPE_TOKEN_FILE`.")))),
    make("section", make("h3", "Evidence"), make("dl", one.evidence.map(fact)))));
}

function table(block) {
  const wide = block.left < 3 && block.rows.some(({ cells }) => cells.slice(0, block.left).join("").length > WIDE_TEXT);
  const first = ({ cells: [text], href, whole }, label = wide ? breakable(text) : text) =>
    (whole ? make("details", make("summary", label), copyable(whole)) : href ? anchor({ href, label }) : label);
  const cell = (tag) => (text, i) => make(`${tag}.${i < block.left ? "text" : ""}`, text);
  const row = (one) => make(`tr.${one.tone}`, { key: one.whole || one.href || one.cells[0] },
    [first(one), ...one.cells.slice(1)].map(cell("td")));
  return panel(block, block.title, make("h2", block.title, make("span.dim", block.note)),
    make("div.scroll", { tabIndex: 0, role: "group", ariaLabel: block.title },
      make(`table.${wide ? "wide" : ""}`, make("thead", make("tr", block.columns.map(cell("th")))), make("tbody", block.rows.map(row)))));
}

const BLOCKS = {
  Card: card,
  Chart: (chart) => panel(chart, `chart ${chart.plots[0].title}`, make("zoom-chart", { chart })),
  Commands: (block) => panel(block, "commands", block.commands.map(command)),
  Heading: (block) => make("div.top", { key: block.title },
    make("div.heading", make("h1", block.title), make("p.dim", block.subtitle)), make("div.tiles", tiles(block.tiles))),
  Links: (block) => make("div.runs", { key: "runs" }, block.links.map(link)),
  Note: (block) => make("p.note", { key: "note" }, block.text),
  Shares: (block) => panel(block, block.title, make("h2", block.title), bars(block.shares)),
  Table: table,
};

function render() {
  const { title, jobs, blocks } = content, wanted = byId("filter").value.toLowerCase();
  const found = jobs.filter(({ label }, i) => !i || label.toLowerCase().includes(wanted));
  document.title = `${title} · jitterscope`;
  document.querySelector("nav").hidden = !jobs.length;
  byId("filter").hidden = jobs.length <= 10 && !wanted;
  patch(byId("menu").firstElementChild, `Jobs (${Math.max(jobs.length - 1, 0)})`);
  patch(byId("jobs"), found.slice(0, MOST_LINKS).map(link),
    found.length > MOST_LINKS && make("small", `and ${found.length - MOST_LINKS} more; filter to find them`));
  patch(document.querySelector("main"), blocks.map((block) => BLOCKS[block.type](block)));
}

narrow.onchange = () => (byId("menu").open = !narrow.matches);
narrow.onchange();
byId("theme").onclick = switchTheme;
byId("filter").oninput = render;
if (content) render();
