// Requests to `jobferry board`, apart from the feed.

const RETRY_MS = 3000;

export const NO_ANSWER = "jobferry board does not answer";

/** Keeps the answer for one URL current, with one request at a time however fast the wishes change. */
export class Latest {
  answer = null;
  #url = null;
  #answeredFor = null;
  #busy = false;

  constructor(changed, pauseMs = 0) {
    Object.assign(this, { changed, pauseMs });
  }

  /** Returns what is known of the URL, and asks again if `version` is new. */
  of(url, version) {
    if (url !== this.#url) [this.#url, this.answer, this.#answeredFor] = [url, null, null];
    if (this.#answeredFor !== String(version) && !this.#busy) this.#ask(url, String(version));
    return this.answer;
  }

  async #ask(url, version) {
    let latest, passing;
    this.#busy = true;
    try {
      const response = await fetch(url);
      [latest, passing] = [await response.json(), response.status >= 500];
    } catch {
      [latest, passing] = [{ problem: NO_ANSWER }, true];
    }
    if (url === this.#url) {
      // What was shown before an outage stays, and the banner says that it is stale.
      if (!passing || !this.answer) this.answer = latest;
      this.#answeredFor = passing ? null : version;
      this.changed();
      await new Promise((resume) => setTimeout(resume, passing ? RETRY_MS : this.pauseMs));
    }
    this.#busy = false;
    this.changed();
  }
}
