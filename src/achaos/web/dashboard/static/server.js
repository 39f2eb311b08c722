// Talking to the dashboard's server, and putting what it says into the page.

export const $ = (selector) => document.querySelector(selector);

// Strings among the children become text. This is how traffic is shown, unless a template has escaped it.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Control characters and direction overrides are spelled out, as the server does for traffic.
export function setText(node, raw) {
  const spelled = (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = raw.replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, spelled);
  if (node.textContent !== text) node.textContent = text;
}

export function complain(error) {
  setText($("#problem"), error?.message ?? "");
  $("#problem").hidden = !error;
}

export class Offline extends Error {}

async function request(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const answer = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new Offline("Cannot reach achaos ui. Trying again…");
  });
  if (answer.ok) return answer;
  if (answer.status === 401) askForToken();
  const body = await answer.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered ${answer.status}.`);
}

function askForToken() {
  const dialog = $("#ask-token");
  dialog.onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", event.target.elements.token.value.trim());
    location.reload();
  };
  if (!dialog.open) dialog.showModal();
}

export const getJson = async (path) => (await request(path)).json();

export const command = async (run, path, method = "POST", body = undefined) =>
  (await request(`runs/${run}/${path}`, { method, body: JSON.stringify(body) })).json();

// The page's policy forbids setting HTML, except through this, which only the server's own templates reach.
const fragments = window.trustedTypes?.createPolicy("fragment", { createHTML: (html) => html });
const latest = new WeakMap();

// Of several loads into one place, only the last counts.
export async function loadFragment(place, path) {
  const ticket = {};
  latest.set(place, ticket);
  const html = await (await request(path)).text();
  if (latest.get(place) === ticket) place.innerHTML = fragments?.createHTML(html) ?? html;
}

export function showText(place, text) {
  latest.delete(place);
  place.replaceChildren(element("p", { className: "empty quiet" }, text));
}
