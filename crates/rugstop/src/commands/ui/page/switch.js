// The kill switch's buttons. Stopping takes one click at any time. Resuming waits until the stop has been on the screen
// for a moment, since the button is in the same place, and a second click was meant to stop calls too.

import { act } from "./api.js";
import { ARMING, button, toast } from "./dom.js";

/** When each name that is switched off was first shown so. @type {Map<string, number>} */
let since = new Map();
let canResume = false;

/** @param {import("./api.js").State} state */
export function followSwitch({ disabled, has_terminal }) {
  since = new Map(disabled.map(({ target }) => [target, since.get(target) ?? performance.now()]));
  canResume = has_terminal;
}

/** @param {string} target */
export function isOff(target) {
  return since.has(target);
}

/**
 * Returns the button, and what is to be called with each new state.
 * @param {{name: string, target: string}} what
 * @param {string} classes
 * @returns {[HTMLButtonElement, () => void]}
 */
export function switchButton({ name, target }, classes) {
  const isAll = target === "*";
  const [stop, resume] = isAll ? ["Stop all calls", "Resume calls"] : ["Disable", "Disabled: enable"];
  const wait = () => (since.get(target) ?? -Infinity) + 1.5 * ARMING - performance.now();
  const element = button("", classes, async () => {
    if (element.textContent === stop) {
      await act("disable", { target });
      toast(`Guards now refuse ${isAll ? "every call" : `calls to ${name}`}, in every project.`, "wary");
    } else if (wait() <= 0) {
      await act("enable", { target });
      toast(isAll ? "Calls are resumed in every project." : `${name} is enabled in every project.`, "wary");
    }
  });
  const paint = () => {
    const off = isOff(target);
    element.textContent = off ? resume : stop;
    element.classList.toggle("danger", off || isAll);
    element.ariaDisabled = String(off && (!canResume || wait() > 0));
    element.title = off && !canResume ? "Run `rugstop enable` in a terminal." : "This holds in every project.";
    if (!isAll) element.ariaLabel = `${off ? "Enable" : "Disable"} ${name}`;
    if (wait() > 0) setTimeout(paint, wait() + 1);
  };
  paint();
  return [element, paint];
}
