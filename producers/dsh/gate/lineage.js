// What a subagent's review needs from the logs of the sessions above it.

import { FULL_ACCESS, GATED } from '../guard/presets.js';
import { isSubagent } from '../guard/session-state.js';

/** @import { Context, Session } from '../host.js' */

/**
 * The ids of the parent's messages that can authorise: those that it sent while it was gated, or
 * had full access itself. A child keeps its access when its parent is confined, and the parent's
 * messages are then not reviewed, so they would be a way out of the sandbox.
 * @param {Context} ctx
 * @param {Session} child
 */
export function vouchedMessages(ctx, child) {
  /** @type {Set<string>} */
  const ids = new Set();
  const parent = parentOf(ctx, child);
  if (!parent) return ids;
  let [read, gated, unconfined] = [0, false, false];
  for (let seq = child.inheritedEventCount; seq < child.seq; seq++) {
    const queued = child.eventAt(seq);
    if (queued.type !== 'agent/inbox/spliced') continue;
    while (read < parent.seq && parent.eventAt(read).time <= queued.time) {
      const { type, data } = parent.eventAt(read++);
      if (type === 'permission/preset') gated = data.preset === GATED;
      if (type === 'sandbox/mode') unconfined = data.mode === FULL_ACCESS;
    }
    if (gated || unconfined) for (const { id } of queued.data.inserted) ids.add(id);
  }
  return ids;
}

/**
 * The root session above a fork, and the first of its events that the fork has no copy of.
 * @param {Context} ctx
 * @param {Session} fork
 * @returns {{ root: Session, from: number } | undefined} Undefined unless all are loaded.
 */
export function originOf(ctx, fork) {
  const parent = parentOf(ctx, fork);
  if (parent && isSubagent(parent)) return originOf(ctx, parent);
  return parent && { root: parent, from: fork.inheritedEventCount };
}

/**
 * @param {Context} ctx
 * @param {Session} session
 */
function parentOf(ctx, session) {
  return isSubagent(session) ? ctx.sessions.get(session.header.parentSession ?? '') : undefined;
}
