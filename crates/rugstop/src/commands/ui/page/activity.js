// The event log: a chart of calls and refusals, and a timeline to search.

import { view } from "./api.js";
import { attempt, badge, button, count, fill, h, set } from "./dom.js";

/**
 * @typedef {{row: number, time: string, parts: [string, string, string]}} Row
 * @typedef {{start: number, step: number, bars: [number, number][]}} Chart
 * @typedef {{rows: Row[], total: number, more: boolean, chart: Chart, complete: boolean, problem: string | null}} Found
 */

const RANGES = {
  "All time": "",
  "Last hour": 3600,
  "Last 24 hours": 86_400,
  "Last 7 days": 604_800,
  "Last 30 days": 2_592_000,
};
const TONES = new Map(
  Object.entries({
    allow: "good",
    deny: "bad",
    withhold: "bad",
    drop: "bad",
    "fail-closed": "bad",
    poison: "bad",
    result: "",
    approved: "low",
    allowed: "low",
    enabled: "low",
  }),
);

/** @type {import("./api.js").View} */
export async function activity(into, state) {
  const label = "Search by any word, time or ticket";
  const words = set(h("input", "grow"), { type: "search", placeholder: label, "aria-label": label });
  const options = Object.entries(RANGES).map(([name, seconds]) => new Option(name, String(seconds)));
  const range = set(h("select", "", options), { "aria-label": "Period" });
  const notable = set(h("input"), { type: "checkbox" });
  const [graph, rows, status] = [h("section", "card"), h("tbody"), h("p", "faint")];
  const more = button("Show older", "", () => search("older"));
  let [known, oldest, newest, isPaged, isComplete, searches] = [state.events, 0, 0, false, false, 0];

  /**
   * Starts the list anew, or adds to one of its ends.
   * @param {"older" | "newer"} [end]
   * @returns {Promise<void>}
   */
  async function search(end) {
    const own = end ? searches : ++searches;
    if (end !== "newer") isPaged = end === "older";
    const query = {
      q: words.value,
      seconds: range.value,
      notable: String(notable.checked),
      before: end === "older" ? String(oldest) : "",
      after: end === "newer" ? String(newest) : "",
      offset: String(offset()),
    };
    /** @type {Found} */
    const found = await view("events", query);
    if (own !== searches) return;
    // More has come than one page holds, and the list must have no gap.
    if (end === "newer" && found.more) return search();
    isComplete = found.complete;
    if (!end) fill(rows);
    if (end !== "older") newest = found.rows[0]?.row ?? newest;
    if (end === "newer") {
      rows.prepend(...found.rows.map(row));
    } else {
      rows.append(...found.rows.map(row));
      oldest = found.rows.at(-1)?.row ?? oldest;
      more.hidden = !found.more;
    }
    fill(graph, chart(found.chart));
    status.className = found.problem ? "notice bad" : "faint";
    status.textContent =
      found.problem ?? `${count(found.total, "event")}${isComplete ? "" : " so far; the log is still being read"}`;
  }

  const toolbar = h("div", "head toolbar", words, range, h("label", "", notable, " Hide allowed calls"));
  toolbar.addEventListener("input", () => attempt(() => search()));
  const head = h(
    "thead",
    "",
    h(
      "tr",
      "",
      [`Time (${zone()})`, "Event", "Item", "Details"].map((name) => h("th", "", name)),
    ),
  );
  fill(
    into,
    h("h1", "", "Activity"),
    toolbar,
    graph,
    status,
    h("div", "card scrolls", h("table", "events", head, rows)),
    more,
  );
  await search();
  return async ({ events }) => {
    if (events !== known || !isComplete) await search(isPaged ? "newer" : undefined);
    known = events;
  };
}

/** How many seconds this computer's zone is ahead of UTC. */
function offset() {
  return -60 * new Date().getTimezoneOffset();
}

function zone() {
  const hours = new Date(Math.abs(offset()) * 1000).toISOString().slice(11, 16);
  return offset() ? `UTC${offset() < 0 ? "−" : "+"}${hours}` : "UTC";
}

/** @param {Row} event */
function row({ time, parts: [word, item, details] }) {
  const cells = [time, badge(word, TONES.get(word) ?? "wary"), h("code", "", item), details];
  return h(
    "tr",
    "",
    cells.map((cell) => h("td", "", cell)),
  );
}

/** @param {Chart} data */
function chart({ start, step, bars }) {
  const highest = Math.max(1, ...bars.map(([passed, refused]) => passed + refused));
  const [passed, refused] = [0, 1].map((side) => bars.reduce((sum, bar) => sum + bar[side], 0));
  const when = (/** @type {number} */ index) =>
    new Date((start + index * step + offset()) * 1000)
      .toISOString()
      .slice(0, step < 86_400 ? 16 : 10)
      .replace("T", " ");
  const part = (/** @type {string} */ kind, /** @type {number} */ calls) => {
    const element = h("div", kind);
    // One refusal among thousands of calls is still seen.
    element.style.height = calls ? `max(3px, ${(100 * calls) / highest}%)` : "0";
    return element;
  };
  const bar = (/** @type {[number, number]} */ [passed, refused], /** @type {number} */ index) =>
    set(h("div", "", part("passed", passed), part("refused", refused)), {
      title: `${when(index)}: ${passed} passed, ${refused} refused`,
    });
  const legend = [`${count(passed, "call")} passed`, `${refused.toLocaleString("en")} refused`];
  const keys = ["passed", "refused"].map((kind, index) => h("span", "", h("i", `key ${kind}`), legend[index]));
  const period =
    step < 3600
      ? count(step / 60, "minute")
      : step < 86_400
        ? count(step / 3600, "hour")
        : count(Math.round(step / 86_400), "day");
  return [
    h("div", "head", keys, h("small", "push", `Top line: ${count(highest, "call")} in ${period}`)),
    set(h("div", "bars", bars.map(bar)), { role: "img", "aria-label": `Calls over time: ${legend.join(", ")}` }),
    h(
      "small",
      "axis",
      [0, bars.length >> 1].map((index) => h("span", "", when(index))),
      h("span", "", "now"),
    ),
  ];
}
