// The line that says what came of a button.

const SUCCESS_SHOWN_MS = 10_000;

export class StatusLine {
  #line;
  #waiting = false;
  #timer = 0;

  /** @param {HTMLElement} line */
  constructor(line) {
    this.#line = line;
  }

  /**
   * Does nothing while an earlier request has no response yet.
   * @param {string} label
   * @param {() => Promise<string>} request
   */
  async report(label, request) {
    if (this.#waiting) return;
    this.#waiting = true;
    this.say(`${label}: sending…`);
    try {
      this.say(await request());
      this.#timer = setTimeout(() => this.say(''), SUCCESS_SHOWN_MS);
    } catch (error) {
      this.say(`${label} was not confirmed: ${/** @type {Error} */ (error).message}`, 'bad');
    }
    this.#waiting = false;
  }

  /** @param {string} text */
  say(text, tone = '') {
    clearTimeout(this.#timer);
    this.#line.textContent = text;
    this.#line.dataset.tone = tone;
  }
}
