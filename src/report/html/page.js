// @ts-check
"use strict";

/**
 * @typedef {{ id: string, status: string, exit: number | null, millis: number, harness_millis: number, log: string }} Step
 * @typedef {{ label: string, outcome: number, runs: number, mismatches: string[], findings: string[], digests: number[], steps: Step[] }} Cell
 * @typedef {{ scenario: string, letter: string, status: string, label: string, shade: number, summary: string, facts: string[], example: number }} Outcome
 */

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{ cells: Cell[], outcomes: Outcome[], digests: [string, string][] }} */
const { cells, outcomes, digests } = JSON.parse(byId("data").textContent ?? "");
const panel = /** @type {HTMLDialogElement} */ (byId("cell"));
const [from, to] = /** @type {HTMLSelectElement[]} */ ([byId("from"), byId("to")]);

/**
 * Every element is made here, and a string only ever becomes a text node.
 * @type {(tag: string, classes: string, ...children: (Node | string)[]) => HTMLElement}
 */
const element = (tag, classes, ...children) => {
  const made = document.createElement(tag);
  made.className = classes;
  made.append(...children);
  return made;
};

/** @type {(millis: number) => string} */
const time = (millis) => (millis < 1000 ? `${millis} ms` : `${(millis / 1000).toFixed(1)} s`);

/** @type {(cell: Cell) => HTMLElement[]} */
const timings = (cell) => {
  const longest = Math.max(1, ...cell.steps.map((step) => step.millis));
  return cell.steps.map((step) => {
    const bar = element("div", "bar");
    bar.style.width = `${(100 * step.millis) / longest}%`;
    const ending = step.exit === null ? step.status : `${step.status}, exit ${step.exit}`;
    const took = time(step.millis) + (step.harness_millis ? ` + ${time(step.harness_millis)} init, show` : "");
    return element("div", `step ${step.status}`, element("b", "", step.id), element("span", "word", ending), bar, element("span", "", took));
  });
};

/** @type {(cell: Cell) => void} */
const showCell = (cell) => {
  const outcome = outcomes[cell.outcome];
  const logged = cell.steps.some((step) => step.log) ? cell : cells[outcome.example];
  const close = element("button", "link", "Close");
  close.addEventListener("click", () => panel.close());
  const runs = cell.runs > 1 ? `, run ${cell.runs} times` : "";
  panel.replaceChildren(
    close,
    element("h2", "", cell.label),
    element("p", `${outcome.status} shade${outcome.shade}`, element("b", "chip", outcome.letter), element("span", "word", outcome.label), runs),
    ...cell.mismatches.map((text) => element("p", "failures error", element("b", "", "Failed "), text)),
    ...(outcome.facts.length ? [element("pre", "", outcome.facts.join("\n"))] : []),
    ...cell.findings.map((text) => element("p", "finding", element("b", "", "Finding "), text)),
    element("h3", "", "Steps"),
    ...timings(cell),
    element("h3", "", "Logs"),
    ...(logged === cell ? [] : [element("p", "quiet", `A result keeps one log for each outcome. This is that of ${logged.label}.`)]),
    ...logged.steps.filter((step) => step.log).map((step) => element("pre", "", step.log)),
    element("h3", "", "Digests"),
    element("pre", "", cell.digests.map((number) => `${digests[number][1]}  ${digests[number][0]}`).join("\n")),
  );
  panel.showModal();
};

/**
 * Facts come in one order in every outcome, so walking both lists lines them up.
 * @type {(before: string[], after: string[]) => HTMLElement[]}
 */
const difference = (before, after) => {
  const [inBefore, inAfter] = [new Set(before), new Set(after)];
  /** @type {HTMLElement[]} */
  const lines = [];
  let next = 0;
  const added = () => {
    for (; next < after.length && !inBefore.has(after[next]); next++) lines.push(element("div", "ok", `+ ${after[next]}`));
  };
  for (const fact of before) {
    if (inAfter.has(fact)) {
      added();
      next++;
    }
    lines.push(inAfter.has(fact) ? element("div", "", `  ${fact}`) : element("div", "error", `- ${fact}`));
  }
  for (; next < after.length; next++) added();
  return lines;
};

/** @type {() => void} */
const compare = () => {
  const [before, after] = [from, to].map(({ selectedIndex }) => [`status: ${outcomes[selectedIndex].label}`, ...outcomes[selectedIndex].facts]);
  byId("diff").replaceChildren(...difference(before, after));
};

document.addEventListener("click", ({ target, clientX }) => {
  const number = target instanceof Element ? target.closest("[data-cell]")?.getAttribute("data-cell") : null;
  if (number) showCell(cells[Number(number)]);
  else if (target === panel && clientX < panel.getBoundingClientRect().left) panel.close();
});

if (outcomes.length > 1) {
  const several = outcomes.some(({ scenario }) => scenario !== outcomes[0].scenario);
  for (const picker of [from, to]) {
    for (const { scenario, letter, label, summary } of outcomes) {
      picker.add(new Option(`${several ? `${scenario} ` : ""}${letter} (${label}) ${summary.slice(0, 80)}`));
    }
    picker.addEventListener("change", compare);
  }
  // The likeliest question is how the failure differs from the run that works.
  from.selectedIndex = Math.max(0, outcomes.findIndex(({ status }) => status === "ok"));
  to.selectedIndex = from.selectedIndex === 0 ? 1 : 0;
  byId("compare").hidden = false;
  compare();
}
