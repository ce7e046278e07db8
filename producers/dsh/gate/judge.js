// Gets a verdict for each call of a gated session, and turns it into DSH's decision.

import { isGated } from '../guard/presets.js';
import { isSubagent, stateOf } from '../guard/session-state.js';
import { contextOf } from './context.js';
import { directoryOf, placeOf } from './place.js';

/** @import { Agent, Decision, Execution, Outcome } from '../host.js' */
/** @import { Gate } from './index.js' */

/**
 * @typedef {object} Verdict
 * @property {string} decision
 * @property {string} requestId
 * @property {string} [reason]
 * @property {string} [displayReason]
 * @property {string} [errorCode]
 */

/** @typedef {Awaited<ReturnType<typeof placeOf>>} Place */

const MOVED = {
  errorCode: 'DCAR_REVIEW_INPUT',
  reason: 'the current directory changed while the call waited for approval',
};

/** @type {Partial<Record<Outcome, string>>} */
const REFUSALS = {
  rejected: 'The user was asked and rejected the call.',
  cancelled: 'The user was asked, but the question was cancelled.',
  unavailable: 'The call needs approval, but no approval channel is available.',
};

/** @param {Gate} gate */
export function judgeCalls(gate) {
  const { ctx } = gate;
  const { cleared } = ctx.dcarGuard;
  ctx.on(
    'tools/pre-execute',
    async (exec, next) => {
      const { agent, signal } = exec;
      if (!agent || !isGated(ctx, agent.session)) return next();
      const place = await placeOf(ctx, agent, exec.name, signal);
      const decision = await judge(gate, exec, agent, place, next);
      if (decision.kind !== 'allow' && decision.kind !== 'ask') return decision;
      // `rm *` that was approved for a directory that is now gone would run in the workspace.
      if ((await directoryOf(ctx, agent, signal)).cwd !== place.cwd) return denial(MOVED);
      cleared.add(exec);
      return decision;
    },
    { prepend: true },
  );
}

/**
 * @param {Gate} gate
 * @param {Execution} exec
 * @param {Agent} agent
 * @param {Place} place
 * @param {() => Promise<Decision>} next Later policies, which can still refuse.
 * @returns {Promise<Decision>}
 */
async function judge(gate, exec, agent, place, next) {
  const { session } = agent;
  const call = {
    tool: exec.name,
    callId: exec.callId,
    session: session.id,
    config: gate.overrides.of(session),
  };
  const verdict = await verdictOf(gate, exec, agent, place, call);
  if (!verdict || verdict.decision === 'cancel' || exec.signal.aborted) return { kind: 'cancel' };
  if (verdict.decision === 'allow') return next();
  if (verdict.decision !== 'ask') return denial(verdict);

  const later = await next();
  if (later.kind !== 'allow' && later.kind !== 'ask') return later;
  // Returning an `ask` would leave the asking to DSH, which drops the code and the reason.
  const text = verdict.displayReason ?? '';
  const outcome = await gate.ctx.approval.request({
    agent,
    toolName: exec.name,
    callId: exec.callId,
    reason: text,
    displayReason: { en: text, zh: text },
    signal: exec.signal,
  });
  gate.bridge.report({ op: 'answer', ...call, requestId: verdict.requestId, outcome });
  if (exec.signal.aborted) return { kind: 'cancel' };
  return outcome === 'allowed-once' ? later : denial(verdict, REFUSALS[outcome]);
}

/**
 * @param {Gate} gate
 * @param {Execution} exec
 * @param {Agent} agent
 * @param {Place} place
 * @param {{ config: object }} call
 * @returns {Promise<Verdict | undefined>} Undefined if the turn was interrupted.
 */
async function verdictOf({ ctx, bridge, fallback }, exec, agent, place, call) {
  const { session } = agent;
  const canAsk = !isSubagent(session) && stateOf(session).approval !== 'never';
  const route = session.requestHeader()?.config;
  const message = {
    ...call,
    parentSession: isSubagent(session) ? session.header.parentSession : undefined,
    route: route && { provider: route.provider, model: route.model },
    canAsk,
    ...place,
    arguments: exec.arguments,
  };
  try {
    const context = (/** @type {any} */ budget) => contextOf(ctx, agent, exec, budget);
    return await bridge.request({ op: 'decide', ...message }, exec.signal, context);
  } catch (error) {
    if (exec.signal.aborted) return undefined;
    const verdict = fallback.verdict(error, exec, call.config, canAsk);
    bridge.report({ op: 'failed', ...message, verdict });
    return verdict;
  }
}

/**
 * DSH runs the tool if a deny has no `reason`, and shows the agent nothing but that.
 * @param {Partial<Verdict>} verdict
 * @param {string} [refusal]
 * @returns {Decision}
 */
function denial({ errorCode, reason, displayReason }, refusal) {
  const code = errorCode ? 'DCAR_REVIEW_FAILED' : 'DCAR_REVIEW_DENIED';
  const why = reason || displayReason || 'the review gave no reason';
  const lines = [`${code}${errorCode ? ` [${errorCode}]` : ''}: ${why}`, refusal];
  return {
    kind: 'deny',
    reason: lines.filter(Boolean).join('\n'),
    info: { name: 'DcarError', code, reason: why },
  };
}
