// Which view shows, and the poll that keeps it up to date.

import { refresh, showFeed } from "./calls.js";
import { Feed } from "./feed.js";
import { onCommand, statusReceiver } from "./rules.js";
import { showRuns } from "./runs.js";
import { $, Offline, complain, getJson, loadFragment, setText, showText } from "./server.js";

const POLL_MILLISECONDS = 300;
const LIVE_DEPTH = 10_000; // events of each run's past; its own page has them all

const VIEWS = [
  ["runs", /^#\/runs$/, showRuns],
  ["run", /^#\/runs\/(\w+)$/, showRun],
  [
    "report",
    /^#\/runs\/(\w+)\/report$/,
    (run) => Promise.all([showHeading(run), showSheet(`runs/${run}/report`)]),
  ],
  ["compare", /^#\/compare\/(\w+)\/(\w+)$/, (before, after) => showSheet(`runs/${before}/compare/${after}`)],
  ["live", /^/, showLive],
];

let feed = null;
let follows = () => false;
let wasRunning = [];
let isOffline = false;

function startFeed(depth, which) {
  feed = new Feed(depth, refresh);
  follows = which;
  showFeed(feed);
  return feed;
}

async function showLive() {
  startFeed(LIVE_DEPTH, () => true);
  await poll();
}

async function showRun(run) {
  await startFeed(Infinity, (id) => id === run).follow(run, (await showHeading(run)).last);
}

async function showHeading(run) {
  const [calls, report] = $("#run-heading nav").children;
  calls.href = `#/runs/${run}`;
  report.href = `#/runs/${run}/report`;
  setText($("#run-heading h2"), "");
  const found = await getJson(`runs/${run}`);
  setText($("#run-heading h2"), found.title);
  return found;
}

function showSheet(path) {
  showText($("#sheet"), "Judging…");
  return loadFragment($("#sheet"), path);
}

function route() {
  const [name, pattern, show] = VIEWS.find(([, each]) => each.test(location.hash));
  feed?.close();
  follows = () => false;
  complain(null);
  for (const part of document.querySelectorAll("[data-views]"))
    part.hidden = !part.dataset.views.split(" ").includes(name);
  show(...pattern.exec(location.hash).slice(1)).catch(complain);
  const current = [location.hash, name === "live" ? "#/" : "#/runs"];
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = current.includes(link.hash) ? "page" : null;
}

async function poll() {
  try {
    const showStatus = statusReceiver();
    const runs = await getJson("live");
    showStatus(runs);
    if (isOffline) complain(null);
    isOffline = false;
    const ended = wasRunning.filter((id) => !runs.some((run) => run.id === id));
    wasRunning = runs.map((run) => run.id);
    runs.forEach(catchUp);
    // A proxy stores its last events just after it has said goodbye.
    for (const id of ended)
      setTimeout(() => getJson(`runs/${id}`).then(catchUp, () => {}), POLL_MILLISECONDS);
  } catch (error) {
    isOffline = true;
    complain(error);
  }
}

function catchUp({ id, last }) {
  if (follows(id)) feed.follow(id, last).catch((error) => error instanceof Offline || complain(error));
}

async function keepPolling() {
  await poll();
  setTimeout(keepPolling, document.hidden ? 10 * POLL_MILLISECONDS : POLL_MILLISECONDS);
}

addEventListener("keydown", (event) => {
  const filter = $("main > :not([hidden]) input[type=search]");
  if (event.key !== "/" || !filter || event.target.matches("dialog *, input[type=search]")) return;
  event.preventDefault();
  filter.focus();
});
addEventListener("hashchange", route);
onCommand(poll);
route();
keepPolling();
