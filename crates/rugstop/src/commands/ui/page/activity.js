// The event log: a chart of calls and refusals, and a timeline to search.

import { view } from "./api.js";
import { attempt, badge, button, count, fill, h, set } from "./dom.js";

/**
 * @typedef {{row: number, time: number, parts: [string, string, string]}} Row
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
  Object.entries({ allow: "good", deny: "bad", withhold: "bad", drop: "bad", "fail-closed": "bad", result: "" }),
);
const DAY = /** @type {const} */ ({ month: "short", day: "numeric" });
const MINUTE = /** @type {const} */ ({ ...DAY, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const [byDay, byMinute, bySecond] = [{ ...DAY, year: "numeric" }, MINUTE, { ...MINUTE, second: "2-digit" }].map(
  (options) => new Intl.DateTimeFormat(undefined, /** @type {Intl.DateTimeFormatOptions} */ (options)),
);

/** @type {import("./api.js").View} */
export async function activity(into, state) {
  const label = "Search servers, tools, verdicts, rules and destinations";
  const words = set(h("input", "grow"), { type: "search", placeholder: label, "aria-label": label });
  const options = Object.entries(RANGES).map(([name, seconds]) => new Option(name, String(seconds)));
  const range = set(h("select", "", options), { "aria-label": "Period" });
  const notable = set(h("input"), { type: "checkbox" });
  const [graph, rows, status] = [h("section", "card"), h("tbody"), h("p", "faint")];
  const more = button("Show older", "", () => search(oldest));
  let [known, oldest, isPaged, isComplete, searches] = [state.events, 0, false, false, 0];

  /** @param {number} [before] */
  async function search(before) {
    const [own, offset] = [++searches, String(-60 * new Date().getTimezoneOffset())];
    const query = {
      q: words.value,
      seconds: range.value,
      notable: String(notable.checked),
      before: String(before),
      offset,
    };
    /** @type {Found} */
    const found = await view("events", query);
    if (own !== searches) return;
    [isPaged, isComplete, oldest] = [before !== undefined, found.complete, found.rows.at(-1)?.row ?? 0];
    if (!isPaged) fill(rows);
    rows.append(...found.rows.map(row));
    fill(graph, chart(found.chart));
    more.hidden = !found.more;
    status.className = found.problem ? "notice bad" : "faint";
    status.textContent =
      found.problem ?? `${count(found.total, "event")}${isComplete ? "" : " so far; the log is still being read"}`;
  }

  const toolbar = h("div", "head toolbar", words, range, h("label", "", notable, " Hide allowed calls"));
  toolbar.addEventListener("input", () => attempt(search));
  const head = h(
    "thead",
    "",
    h(
      "tr",
      "",
      ["Time", "Verdict", "Item", "Details"].map((name) => h("th", "", name)),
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
    // Someone who has gone back in time is left there.
    if ((events !== known || !isComplete) && !isPaged) await search();
    known = events;
  };
}

/** @param {Row} event */
function row({ time, parts: [word, item, details] }) {
  const cells = [bySecond.format(time * 1000), badge(word, TONES.get(word) ?? "wary"), h("code", "", item), details];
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
    (step < 86_400 ? byMinute : byDay).format((start + index * step) * 1000);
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
