// Under a confined CAutoR, DSH asks before a call leaves the sandbox. If the gate approved that
// very call, with its `sandbox_permissions`, the person is not asked again.

import { isGated } from '../guard/presets.js';

/** @import { Context, Execution } from '../host.js' */

const ESCALATION = 'escalate sandbox to ';

/**
 * @param {Context} ctx
 * @returns {(exec: Execution) => void} To be told of each approved call.
 */
export function grantEscalations(ctx) {
  /** @type {Set<Execution>} */
  const approved = new Set();
  ctx.on('tools/result', (exec) => void approved.delete(exec));
  ctx.on(
    'approval/request',
    async (ask, next) => {
      // The person may have chosen a stricter preset while the call was being reviewed.
      if (!isGated(ctx, ask.agent.session)) return next();
      for (const exec of approved) {
        const same = exec.agent?.session === ask.agent.session && exec.callId === ask.callId;
        if (same && ask.reason?.startsWith(`${ESCALATION}${exec.arguments.sandbox_permissions}:`)) {
          approved.delete(exec);
          return 'allowed-once';
        }
      }
      return next();
    },
    { prepend: true },
  );
  return (exec) => {
    if (typeof exec.arguments?.sandbox_permissions === 'string') approved.add(exec);
  };
}
