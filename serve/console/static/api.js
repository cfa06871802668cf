// The server's routes. Their paths are relative, so the console works under a proxy's prefix too.

import { credentials, renewToken } from "./token.js";

/**
 * @typedef {{name: string, type: string}} Column
 * @typedef {{columns: Column[], rows: unknown[][]}} Rows
 * @typedef {object} Answer
 * @property {Rows | {rows: number}} body a number of rows is what a write has changed
 * @property {string} outcome
 * @property {number} ageMs
 * @property {number} tookMs
 * @property {number} commit
 * @property {boolean} [live] it came from a stream, and the server measured its time
 * @property {boolean} [partial] there are more rows
 */

export class Refusal extends Error {
  /**
   * @param {number} status 0 if no reply came
   * @param {string} body
   */
  constructor(status, body) {
    super(body);
    this.status = status;
    this.sqlstate = "";
    try {
      ({ error: this.message = body, sqlstate: this.sqlstate = "" } = JSON.parse(body));
    } catch {
      // A proxy's errors are not JSON.
    }
  }
}

const unreachable = () => new Refusal(0, "The server cannot be reached.");

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function send(path, options) {
  for (;;) {
    const headers = credentials();
    const started = performance.now();
    const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(() => {
      throw unreachable();
    });
    if (response.ok) return { response, started };
    const refusal = new Refusal(response.status, await response.text());
    if (response.status !== 401 || !(await renewToken(headers))) throw refusal;
  }
}

/** @param {string} path */
export const get = async (path) => (await send(path, {})).response;

/** An answer is held whole, and one much longer would stall or end the tab. */
const maxAnswerLength = 32e6;

/**
 * Yields a body's lines. JSON from the server is one line.
 * @param {Response} response
 * @returns {AsyncGenerator<string, void, void>}
 */
async function* lines(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let line = "";
  for (;;) {
    const { value } = await reader.read().catch(() => {
      throw unreachable();
    });
    if (value === undefined) return yield line;
    const [first, ...others] = value.split("\n");
    line += first;
    for (const next of others) {
      yield line;
      line = next;
    }
    if (line.length > maxAnswerLength) {
      await reader.cancel();
      throw new Error("The answer is over 32 MB, which is too much for this page. Add a LIMIT, or fetch it with tarn sql.");
    }
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Answer>}
 */
export async function ask(path, options) {
  const { response, started } = await send(path, options);
  let text = "";
  for await (const line of lines(response)) text += line;
  const { headers } = response;
  return {
    tookMs: performance.now() - started,
    body: JSON.parse(text),
    // Only SQL has a choice of paths, so /lookup does not name its own.
    outcome: headers.get("Tarn-Cache") ?? "lookup",
    ageMs: Number(headers.get("Tarn-Age-Ms")),
    commit: Number(headers.get("Tarn-Commit")),
    partial: headers.has("Tarn-Next"),
  };
}

/**
 * Yields a live query's answers until it fails. EventSource could not send the token.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Answer>}
 */
export async function* follow(path, signal) {
  const { response } = await send(path, { signal });
  /** @type {Record<string, string>} */
  let event = {};
  for await (const line of lines(response)) {
    if (line !== "") {
      const colon = line.indexOf(": ");
      event[line.slice(0, colon)] = line.slice(colon + 2);
      continue;
    }
    if (event.event === "error") throw new Refusal(response.status, event.data);
    if (event.id && event.data) {
      const { cache, age_ms, took_us } = event;
      yield { body: JSON.parse(event.data), outcome: cache, ageMs: Number(age_ms), tookMs: Number(took_us) / 1000, commit: Number(event.id), live: true };
    }
    event = {};
  }
  throw unreachable();
}

/**
 * Posts files and returns the reply's JSON. fetch could not report progress.
 * @param {string} path
 * @param {FormData} files
 * @param {(share: number) => void} onProgress
 * @returns {Promise<any>}
 */
export function upload(path, files, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", path);
    for (const [name, value] of Object.entries(credentials())) request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onload = () => (request.status === 200 ? resolve(JSON.parse(request.responseText)) : reject(new Refusal(request.status, request.responseText)));
    request.onerror = () => reject(new Refusal(0, "The upload broke off. Look at the table before you load the file again."));
    request.send(files);
  });
}

/**
 * Spells a table's name, or the parts of a key, as one step of a path.
 * @param {string[]} parts
 */
export function segment(...parts) {
  const text = parts.map(encodeURIComponent).join(",");
  if (text === "." || text === "..") throw new Error(`A browser drops "${text}" from a path, however it is spelled. Use SQL for this one.`);
  return text;
}
