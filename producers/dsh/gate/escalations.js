// Under a confined CAutoR, DSH asks before a call leaves the sandbox. If the gate approved that
// very call, with its `sandbox_permissions`, the person is not asked again.

import { isGated } from '../guard/presets.js';

/** @import { Context, Execution } from '../host.js' */

const ESCALATION = 'escalate sandbox to ';

/** @param {Context} ctx */
export function grantEscalations(ctx) {
  /** @type {WeakSet<Execution>} */
  const granted = new WeakSet();
  ctx.on(
    'approval/request',
    async (ask, next) => {
      // The person may have chosen a stricter preset while the call was being reviewed.
      if (!isGated(ctx, ask.agent.session)) return next();
      for (const exec of ctx.dcarGuard.cleared) {
        const same = exec.agent?.session === ask.agent.session && exec.callId === ask.callId;
        const wanted = exec.arguments?.sandbox_permissions;
        if (!same || granted.has(exec) || typeof wanted !== 'string') continue;
        if (ask.reason?.startsWith(`${ESCALATION}${wanted}:`)) {
          granted.add(exec);
          return 'allowed-once';
        }
      }
      return next();
    },
    { prepend: true },
  );
}
