// The events of one or more runs, folded into a row for each call. They may arrive in any order.

import { getJson } from "./server.js";

const PAGE = 2000; // as on the server
const MOST_ROWS = 200_000;

export class Feed {
  rows = []; // oldest first
  #byKey = new Map();
  #cursors = new Map(); // for each run, the events held are those after `oldest`, through `newest`
  #depth;
  #onChange;
  #isPumping = false;
  #isClosed = false;
  #hasDropped = false;

  // `depth` is how many events of each run's past to fetch.
  constructor(depth, onChange) {
    this.#depth = depth;
    this.#onChange = onChange;
  }

  get isLoading() {
    return this.#nextPage() !== null;
  }
  get lacksOlder() {
    return this.#hasDropped || [...this.#cursors.values()].some((cursor) => cursor.oldest > 0);
  }

  close() {
    this.#isClosed = true;
  }

  async follow(run, last) {
    if (!this.#cursors.has(run)) {
      this.#cursors.set(run, { oldest: last, newest: last, floor: Math.max(0, last - this.#depth) });
    }
    this.#cursors.get(run).last = last;
    if (this.#isPumping) return;
    this.#isPumping = true;
    try {
      for (let page; !this.#isClosed && (page = this.#nextPage());) await this.#fetch(...page);
    } finally {
      this.#isPumping = false;
    }
  }

  // New events first, from the run that was served least lately, so that a busy one starves no other.
  #nextPage() {
    const cursors = [...this.#cursors];
    for (const [run, { newest, last }] of cursors) {
      if (newest < last) return [run, newest, Math.min(last, newest + PAGE)];
    }
    for (const [run, { oldest, floor }] of cursors) {
      if (oldest > floor && !this.#hasDropped) return [run, Math.max(floor, oldest - PAGE), oldest];
    }
    return null;
  }

  async #fetch(run, after, through) {
    const cursor = this.#cursors.get(run);
    this.#cursors.delete(run);
    this.#cursors.set(run, cursor);
    const briefs = await getJson(`runs/${run}/events?after=${after}&through=${through}`).catch((error) => {
      Object.assign(cursor, { last: cursor.newest, floor: cursor.oldest });
      throw error;
    });
    cursor.oldest = Math.min(cursor.oldest, after);
    cursor.newest = Math.max(cursor.newest, through);
    for (const brief of briefs) this.#fold(run, brief);
    this.rows.sort((a, b) => a.time - b.time);
    for (const row of this.rows.splice(0, Math.max(0, this.rows.length - MOST_ROWS))) {
      this.#byKey.delete(row.key);
      this.#hasDropped = true;
    }
    if (!this.#isClosed) this.#onChange();
  }

  #fold(run, [seq, time, call, role, server, text, excerpt, tag]) {
    const key = `${run} ${call}`;
    let row = this.#byKey.get(key);
    if (!row) {
      row = { key, run, time, server, role: "", text: "", excerpt: "", head: Infinity, seqs: [], faults: [] };
      this.#byKey.set(key, row);
      this.rows.push(row);
    }
    row.seqs.push(seq);
    row.time = Math.min(row.time, time);
    const rank = role === "call" ? 0 : seq;
    if (text && rank < row.head) Object.assign(row, { head: rank, role, text, excerpt });
    if (role === "reply") Object.assign(row, { outcome: tag, ended: time });
    if (role === "fault" && !row.faults.includes(tag)) row.faults.push(tag);
    if (role === "tool" && row.excerpt.length < 2000) row.excerpt += (row.excerpt && ", ") + tag;
    row.words = [row.server, row.text, row.excerpt, row.outcome, ...row.faults].join(" ").toLowerCase();
  }
}
