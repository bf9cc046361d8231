// Calls that wait for an answer. A new one goes to the end, and one that is over keeps its place, so no button moves.

import { act } from "./api.js";
import { ARMING, ago, badge, button, fill, h, set, toast } from "./dom.js";

/**
 * @typedef {object} Ticket
 * @property {string} id
 * @property {string} digest
 * @property {"waiting" | "allowed" | "denied"} state
 * @property {number} time
 * @property {string} server
 * @property {string} tool
 * @property {string} why
 * @property {string[]} rules
 * @property {string[]} destinations
 * @property {[string, string][]} arguments
 */

/** @type {import("./api.js").View} */
export async function calls(into, first) {
  const [flags, list] = [h("div"), set(h("div"), { "aria-live": "polite" })];
  const empty = h("p", "card empty", "No call is waiting. One appears here when a rule asks and the client cannot.");
  const noTerminal = "`rugstop ui` was started without a terminal, so this page can deny calls and not allow them.";
  /** @type {Map<string, (state: string) => void>} */
  const cards = new Map();
  let shownFlags = "";

  /** @param {import("./api.js").State} state */
  function update({ tickets, flags: raised }) {
    const key = (/** @type {Ticket} */ { id, time }) => `${id} ${time}`;
    for (const ticket of tickets.filter((ticket) => !cards.has(key(ticket)))) {
      const [element, paint] = card(ticket);
      cards.set(key(ticket), paint);
      list.append(element);
    }
    const states = new Map(tickets.map((ticket) => [key(ticket), ticket.state]));
    cards.forEach((paint, own) => paint(states.get(own) ?? "closed"));
    empty.hidden = cards.size > 0;
    if (shownFlags !== (shownFlags = JSON.stringify(raised))) fill(flags, raised.length > 0 && flagged(raised));
  }

  fill(into, h("h1", "", "Calls"), !first.has_terminal && h("p", "notice wary", noTerminal), list, empty, flags);
  update(first);
  return update;
}

/**
 * @param {Ticket} ticket
 * @returns {[HTMLElement, (state: string) => void]}
 */
function card({ id, digest, time, server, tool, why, rules, destinations, arguments: given }) {
  const answer = (/** @type {string} */ action, /** @type {string} */ message) => async () => {
    await act(action, { ticket: id, digest });
    toast(message, "good");
  };
  const allow = button("Allow once", "", answer("allow", "Allowed. Have the agent repeat the call."));
  const deny = button("Deny", "primary push", answer("deny", "Denied."));
  allow.ariaDisabled = "true";
  setTimeout(() => (allow.ariaDisabled = "false"), ARMING);
  const [status, age, outcome] = [h("span"), set(h("small", "push"), { "aria-live": "off" }), h("span", "faint")];
  const argument = (/** @type {[string, string]} */ [name, value]) => [h("dt", "", name), h("dd", "passage", value)];
  const element = h(
    "article",
    "card",
    h("div", "head", h("h2", "", `${server} / ${tool}`), status, age),
    destinations.length > 0 &&
      h(
        "div",
        "destination wary",
        "Sends to",
        destinations.map((one) => h("strong", "", one)),
      ),
    h("p", "", `Held because ${why}. `, h("small", "", rules.join(", "))),
    h("dl", "arguments", given.flatMap(argument)),
    h("div", "head actions", outcome, deny, allow),
  );
  const outcomes = new Map([
    ["allowed", "It passes once, when the agent repeats it."],
    ["denied", "It is refused without asking for a while."],
    ["closed", "It has been used, or has expired."],
  ]);
  const paint = (/** @type {string} */ state) => {
    age.textContent = `${ago(time * 1000)} · ticket ${id}`;
    if (status.textContent === state) return;
    fill(status, badge(state, state === "waiting" ? "wary" : state === "allowed" ? "good" : ""));
    outcome.textContent = outcomes.get(state) ?? "";
    allow.style.visibility = deny.style.visibility = state === "waiting" ? "" : "hidden";
  };
  return [element, paint];
}

/** @param {import("./api.js").State["flags"]} raised */
function flagged(raised) {
  const clear = button("Clear the flags", "push", async () => {
    await act("clear");
    toast("Cleared. The flagged text may still be in the conversation, so start a new one.", "wary");
  });
  return h(
    "section",
    "card",
    h("div", "head", h("h2", "", "Flagged results"), clear),
    h("p", "faint", "After one of these, its client is asked before anything is sent."),
    raised.map(({ origin, rules }) => h("p", "", h("code", "", origin), " ", h("small", "", rules.join(", ")))),
  );
}
