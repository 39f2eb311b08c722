// Running proxies, their rules, and the kill switch. Parts are updated in place, so that focus stays put.

import { openRuleForm } from "./rule-form.js";
import { $, command, complain, element, setText } from "./server.js";

const cards = new Map();
let runs = [];
let afterCommand = async () => {};
let commandsUnderWay = 0;
let commandsDone = 0;

export function onCommand(callback) {
  afterCommand = callback;
}

// A status that was asked for before a command ended may be from before it, and would flip a switch back.
export function statusReceiver() {
  const done = commandsDone;
  return (found) => {
    if (!commandsUnderWay && done === commandsDone) show(found);
  };
}

async function send(...commands) {
  commandsUnderWay += 1;
  const results = await Promise.allSettled(commands.map((each) => command(...each)));
  commandsUnderWay -= 1;
  commandsDone += 1;
  complain(results.find((result) => result.reason)?.reason);
  await afterCommand();
}

function show(found) {
  runs = found;
  $("#no-proxy").hidden = runs.length > 0;
  keepInStep($("#proxies"), cards, runs, newCard);
  const count = runs.flatMap((run) => run.status.proxies).length;
  const isStopped = count > 0 && !isInjecting();
  const running = count ? `${count} ${count === 1 ? "proxy" : "proxies"} running` : "No proxy running";
  setText($("#state"), isStopped ? `${running}, faults stopped` : running);
  setText($("#kill"), isStopped ? "Resume faults" : "Stop all faults");
  Object.assign($("#kill"), { disabled: !count, className: isStopped ? "primary" : "danger" });
}

const isInjecting = () => runs.some((run) => run.status.injecting);

$("#kill").onclick = async () => {
  const verb = isInjecting() ? "kill" : "resume";
  await send(...runs.map((run) => [run.id, verb]));
  if (verb === "resume" && runs.length && !isInjecting()) {
    complain(new Error("Faults stay off: the proxy has ACHAOS_DISABLED set, or its kill file exists."));
  }
};

// `parts` maps each item's id to what `make` gave for it: a node, and a function that updates it.
function keepInStep(parent, parts, items, make) {
  for (const [id, part] of parts) {
    if (items.some((item) => item.id === id)) continue;
    if (part.node.contains(document.activeElement)) $("#calls").focus();
    part.node.remove();
    parts.delete(id);
  }
  for (const item of items) {
    if (!parts.has(item.id)) {
      parts.set(item.id, make(item));
      parent.append(parts.get(item.id).node);
    }
    parts.get(item.id).update(item);
  }
}

function newCard({ id }) {
  const title = element("a", { href: `#/runs/${id}` });
  const warning = element("p", { className: "warning" });
  const list = element("ul");
  const add = element(
    "button",
    { type: "button", onclick: () => openRuleForm(id, afterCommand) },
    "Add a rule",
  );
  const report = element("a", { href: `#/runs/${id}/report` }, "Report so far");
  const node = element("section", { className: "card proxy" }, element("h2", {}, title), warning, list);
  node.append(element("div", { className: "buttons" }, report, add));
  const rules = new Map();
  function update({ status, summaries }) {
    setText(title, [...new Set(status.proxies.map((proxy) => proxy.name))].join(", "));
    setText(warning, [...new Set(status.proxies.flatMap(warningsOf))].join("\n"));
    node.classList.toggle("stopped", !status.injecting);
    const items = status.rules.map((rule) => ({ ...rule, summary: summaries[rule.id] }));
    keepInStep(list, rules, items, (rule) => newRule(id, rule));
  }
  return { node, update };
}

function warningsOf(proxy) {
  return [
    !proxy.injecting && "The kill switch is thrown: traffic passes untouched.",
    proxy.dry_run && "Dry run: faults are recorded, but not applied.",
    proxy.reload_error && `The last edit was refused, so the old rules still apply. ${proxy.reload_error}`,
    proxy.recording_error && `Not recording: ${proxy.recording_error}.`,
  ].filter(Boolean);
}

function newRule(run, { id }) {
  const path = `rules/${encodeURIComponent(id)}`;
  const toggle = element("input", { type: "checkbox", role: "switch" });
  toggle.onchange = () => send([run, `${path}/${toggle.checked ? "enable" : "disable"}`]);
  const button = (text, ...order) =>
    element(
      "button",
      { type: "button", className: "link", ariaLabel: `${text} ${id}`, onclick: () => send(order) },
      text,
    );
  const name = element("code");
  setText(name, id);
  const summary = element("p", { className: "quiet" });
  const count = element("span", { className: "quiet" });
  const node = element("li", {}, element("label", {}, toggle, name), summary);
  node.append(
    element(
      "p",
      { className: "actions" },
      count,
      button("Reset", run, `${path}/reset`),
      button("Remove", run, path, "DELETE"),
    ),
  );
  function update(rule) {
    toggle.checked = rule.enabled;
    setText(summary, rule.summary === id ? "" : rule.summary);
    setText(
      count,
      `fired ${rule.fired.toLocaleString("en")}${rule.skipped ? `, skipped ${rule.skipped}` : ""}`,
    );
  }
  return { node, update };
}
