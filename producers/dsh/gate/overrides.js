// What `/dcar config` has set for each session. It is kept in memory only.

import { isSubagent } from '../guard/session-state.js';

/** @import { Config, Context, Session } from '../host.js' */

export class Overrides {
  /** @type {Map<string, Config>} */
  #bySession = new Map();
  #ctx;

  /** @param {Context} ctx */
  constructor(ctx) {
    this.#ctx = ctx;
  }

  /**
   * A subagent follows its parent's, or delegating would be a way round a stricter setting.
   * @param {Session} session
   * @returns {Config}
   */
  of(session) {
    const own = this.#bySession.get(session.id);
    if (own || !isSubagent(session)) return own ?? {};
    const parentId = session.header.parentSession ?? '';
    const parent = this.#ctx.sessions.get(parentId);
    return parent ? this.of(parent) : (this.#bySession.get(parentId) ?? {});
  }

  /**
   * @param {Session} session
   * @param {Config} config
   */
  set(session, config) {
    if (Object.keys(config).length > 0) this.#bySession.set(session.id, config);
    else this.#bySession.delete(session.id);
  }
}
