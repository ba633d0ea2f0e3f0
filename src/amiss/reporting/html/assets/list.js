// Filter, sort and open the list. The address holds all of that, as in #incident-6&group=cart, so it can be shared.
const FIRST_SHOWN = 10;
const form = document.getElementById("filters");
const fields = form ? [...form.elements] : [];
const wellGroups = new Set(JSON.parse(form?.dataset.well ?? "[]"));
const entries = [...document.querySelectorAll(".episode")].map((element, rank) => {
  const { group, metrics, size, at, times } = element.dataset;
  return {
    element,
    rank,
    group,
    metrics: JSON.parse(metrics),
    size: +size,
    at: +at,
    times: JSON.parse(times ?? "[]"),
    tag: element.id.replace("-", " "),
    words: plain(element.querySelector("summary").textContent),
  };
});
const byAddress = new Map(entries.map((entry) => [entry.element.id, entry]));
const ORDERS = {
  "": (a, b) => a.rank - b.rank,
  oldest: (a, b) => a.at - b.at,
  newest: (a, b) => b.at - a.at,
  size: (a, b) => b.size - a.size,
  group: (a, b) => a.group.localeCompare(b.group, undefined, { numeric: true }),
};
const focusBefore = new Map(); // for each address that the reader has left: what had the focus, for Back
let [chosen, order, showsAll] = [undefined, "", false];

const valueOf = (name) => form?.elements[name]?.value ?? "";
const isFilteredOut = (address) => byAddress.get(address)?.passes === false;

function plain(text) {
  return text.toLowerCase().replaceAll(",", "").trim().replace(/\s+/g, " ");
}

// The first and the last instant of a field's time. A date is chosen to the minute, and means all of that minute.
function timesIn(name) {
  const value = valueOf(name);
  if (!value) return [NaN, NaN];
  if (form.elements[name].type === "number") return [+value, +value];
  const start = Date.parse(`${value}Z`) / 1000;
  return [start, start + 59.999];
}

function filter() {
  const [group, metric] = [valueOf("group"), valueOf("metric")];
  const [from] = timesIn("from");
  const [, to] = timesIn("to");
  const words = plain(valueOf("words"));
  const isTag = entries.some((entry) => entry.tag === words); // "incident 1" is not every incident with a 1 in it
  for (const entry of entries) {
    const isInTime = !entry.times.length || entry.times.some(([start, end]) => !(end < from) && !(start > to));
    const isNamed = (!group || entry.group === group) && (!metric || entry.metrics.includes(metric));
    const hasWords = isTag ? entry.tag === words : words.split(" ").every((word) => entry.words.includes(word));
    entry.passes = isInTime && isNamed && hasWords;
  }
  if (order !== valueOf("sort")) {
    entries.sort(ORDERS[""]).sort(ORDERS[(order = valueOf("sort"))]);
    document.getElementById("entries").append(...entries.map((entry) => entry.element));
  }
  for (const chart of document.querySelectorAll("section > div > [data-group]:not(.episode), details[data-group]:not(.episode)")) {
    chart.hidden = Boolean(group) && chart.dataset.group !== group;
    if (group && !chart.hidden) for (const each of [chart, chart.closest(".others")]) each?.setAttribute("open", "");
  }
}

// At the top of the page, for a reader who has not set the filters.
function showNotice(text) {
  Object.assign(document.getElementById("notice"), { textContent: text, hidden: !text });
}

function wordOnGroup() {
  const group = valueOf("group");
  if (!wellGroups.has(group)) return "";
  const hasChart = [...document.querySelectorAll("[data-group]")].some((each) => each.dataset.group === group);
  return ` ${group} was well${hasChart ? ": its timeline is below" : ", and is not among the groups that are drawn"}.`;
}

function show(isShared = false) {
  const passing = entries.filter((entry) => entry.passes);
  const shown = new Set(showsAll ? passing : passing.slice(0, FIRST_SHOWN)).add(chosen);
  for (const entry of entries) entry.element.hidden = !shown.has(entry);
  if (form) {
    const isFiltered = fields.some((field) => field.value && field.name !== "sort");
    document.getElementById("count").textContent = isFiltered ? `${passing.length} of ${entries.length} match.${wordOnGroup()}` : "";
    document.getElementById("clear").hidden = !isFiltered;
    const used = fields.filter((field) => field.value && field.name !== "sort").map((field) => `${field.name} ${field.value}`);
    if (isShared && isFiltered) showNotice(`This link shows only ${passing.length} of ${entries.length}: ${used.join(", ")}.`);
    const rest = document.getElementById("rest");
    [rest.hidden, rest.textContent] = [showsAll || passing.length <= FIRST_SHOWN, `Show all ${passing.length}`];
  }
  requestAnimationFrame(() => setTimeout(() => figures.forEach((_, chart) => chart.matches(".drawn") && dimFilteredOut(chart))));
  return drawVisible(document);
}

// In full, since a frame in a notebook would resolve a bare # against the notebook's address.
function addressOf(entry) {
  const filters = new URLSearchParams(fields.filter((field) => field.value).map((field) => [field.name, field.value]));
  return `${location.href.split("#")[0]}#${[entry?.element.id, filters.toString()].filter(Boolean).join("&")}`;
}

function reveal(entry) {
  entry.element.open = true;
  entry.element.querySelector("summary").focus({ preventScroll: true });
  entry.element.scrollIntoView();
}

function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const field of fields) field.value = given.get(field.name) ?? "";
  for (const field of fields) if (field.selectedIndex < 0) field.value = "";
  const before = chosen;
  chosen = byAddress.get([...given.keys()][0]);
  if (before && before !== chosen) before.element.open = before.wasOpen;
  if (chosen && chosen !== before) chosen.wasOpen = chosen.element.open;
  filter();
  const unknown = [...given].filter(([name, value]) => value !== valueOf(name) || (!value && !byAddress.has(name)));
  showNotice("");
  show(true);
  if (unknown.length) showNotice(`This page lists no ${unknown.map((each) => each.join(" ").trim()).join(", ")}.`);
  if (chosen) reveal(chosen);
  else focusBefore.get(location.hash)?.focus({ preventScroll: true });
  for (const entry of [before, chosen]) entry?.element.classList.toggle("chosen", entry === chosen);
}

function visit(address) {
  const entry = byAddress.get(address);
  if (!entry) return;
  if (entry === chosen) return reveal(entry);
  focusBefore.set(location.hash, document.activeElement);
  location.assign(addressOf(entry));
}

// The reader has done it on the page already, so only the address changes.
function recordInAddress(entry, how) {
  chosen?.element.classList.remove("chosen");
  if ((chosen = entry)) entry.wasOpen = false;
  if (how === "pushState") focusBefore.set(location.hash, document.activeElement);
  history[how](null, "", addressOf(entry));
}

function refilter() {
  recordInAddress(undefined, !chosen && location.hash.includes("=") ? "replaceState" : "pushState");
  showNotice("");
  filter();
  show();
}

form?.addEventListener("input", refilter);
form?.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", followAddress);
addEventListener("click", (event) => {
  const { target } = event;
  const [link, entry] = [target.closest?.("a"), byAddress.get(target.closest?.("summary")?.parentElement.id)];
  if (link) {
    event.preventDefault();
    visit(link.getAttribute("href").slice(1));
  } else if (entry && (!entry.element.open || entry === chosen)) {
    recordInAddress(entry.element.open ? undefined : entry, "pushState");
  } else if (target.id === "clear") {
    for (const field of fields) if (field.name !== "sort") field.value = "";
    fields[0].focus();
    refilter();
  } else if (target.id === "rest") {
    showsAll = true;
    show();
    entries.filter((each) => each.passes)[FIRST_SHOWN].element.querySelector("summary").focus();
  }
});
followAddress();
