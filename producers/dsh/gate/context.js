// The context of an escalated call, cut to what the review can use.

import { historyOf, parseArguments, startedCall } from './history.js';

/** @import { Agent, Context, Execution, Session } from '../host.js' */
/** @import { Entry } from './history.js' */

/** The least that an entry's field names add to its text in the reviewer's input. */
const ENTRY_CHARS = 24;
/** Facts go in large steps, so that the input's start stays in the provider's prefix cache. */
const STEPS = 4;
const DEEPEST_ARGUMENTS = 64;

/**
 * @param {Context} ctx
 * @param {Agent} agent
 * @param {Execution} exec
 * @param {{ historyChars: number, instructionChars: number }} budget
 */
export function contextOf(ctx, agent, exec, budget) {
  const pendingSeq = findPending(agent.session, exec);
  if (pendingSeq === undefined) return { error: 'the pending call does not match the session log' };
  const entries = historyOf(agent.session, pendingSeq);
  const isConstraint = (/** @type {Entry} */ entry) => entry.role === 'constraint';
  const instructions = fit(entries.filter(isConstraint), budget.instructionChars);
  const history = fit(
    entries.filter((entry) => !isConstraint(entry)),
    budget.historyChars,
  );
  return {
    history: history.kept,
    omittedHistory: history.omitted,
    instructions: instructions.kept,
    omittedInstructions: instructions.omitted,
    toolDescription: ctx.tools.get(exec.name, agent)?.description ?? '',
  };
}

/**
 * The event of this step that started the call, if it has the same tool and arguments.
 * @param {Session} session
 * @param {Execution} exec
 */
function findPending(session, exec) {
  for (let seq = session.seq - 1; seq >= 0; seq--) {
    const event = session.eventAt(seq);
    if (event.type === 'step/start' || event.type === 'step/end') break;
    const call = startedCall(event);
    if (call?.id !== exec.callId) continue;
    const sameArguments =
      JSON.stringify(parseArguments(call.json)) === JSON.stringify(exec.arguments);
    return call.tool === exec.name && sameArguments ? seq : undefined;
  }
  return undefined;
}

/**
 * Drops entries in the review's own order, facts first and oldest first, until the rest might fit.
 * @param {Entry[]} entries
 * @param {number} budget
 */
function fit(entries, budget) {
  const facts = entries.filter((entry) => entry.role === 'fact');
  const others = entries.filter((entry) => entry.role !== 'fact');
  const excess = entries.reduce((sum, entry) => sum + sizeOf(entry), 0) - budget;
  const step = Math.max(1, Math.floor(budget / STEPS));
  const olderFacts = new Set(facts.slice(0, -1));
  const dropped = new Set();
  let chars = 0;
  for (const entry of [...facts, ...others]) {
    if (chars >= (olderFacts.has(entry) ? Math.ceil(excess / step) * step : excess)) break;
    dropped.add(entry);
    chars += sizeOf(entry);
  }
  const kept = entries.filter((entry) => !dropped.has(entry)).map(withArguments);
  return { kept, omitted: { entries: dropped.size, chars } };
}

/** @param {Entry} entry */
function sizeOf({ text = '', tool = '', json = '', question = '' }) {
  return ENTRY_CHARS + text.length + tool.length + json.length + question.length;
}

/** @param {Entry} entry One absurdly nested call must not fail every review after it. */
function withArguments({ json, ...entry }) {
  if (json === undefined) return entry;
  const parsed = parseArguments(json);
  return { ...entry, arguments: deeperThan(parsed, DEEPEST_ARGUMENTS) ? json : parsed };
}

/**
 * @param {unknown} value
 * @param {number} depth
 * @returns {boolean}
 */
function deeperThan(value, depth) {
  if (typeof value !== 'object' || value === null) return false;
  return depth === 0 || Object.values(value).some((member) => deeperThan(member, depth - 1));
}
