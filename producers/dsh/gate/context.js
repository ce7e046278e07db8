// The context of an escalated call, cut to what the review can use.

import { historyOf } from './history.js';
import { parseArguments, startedCall } from './log.js';
import { environmentWarning } from './shell-environment.js';

/** @import { Agent, Context, Execution, Session } from '../host.js' */
/** @import { Entry } from './history.js' */

/** The least that an entry's field names add to its text in the reviewer's input. */
const ENTRY_CHARS = 24;
const SHORTEST_PIECE = 1000;
const PIECES_IN_BUDGET = 4;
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
  const entries = historyOf(ctx, agent.session, pendingSeq);
  const pieces = entries.flatMap((entry) =>
    entry.fromFile ? inPieces(entry, budget.instructionChars) : [],
  );
  const instructions = fit([...pieces, ...environmentWarning(ctx)], budget.instructionChars);
  const history = fit(
    entries.filter((entry) => !entry.fromFile),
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
 * DSH joins all instruction files into one message. Over the budget, it would be dropped whole.
 * @param {Entry} entry
 * @param {number} budget
 */
function inPieces({ role, text = '' }, budget) {
  const most = Math.max(SHORTEST_PIECE, Math.floor(budget / PIECES_IN_BUDGET));
  const pieces = [];
  let rest = text;
  while (rest.length > most) {
    const end = rest.lastIndexOf('\n', most - 1) + 1 || most;
    pieces.push({ role, text: rest.slice(0, end) });
    rest = rest.slice(end);
  }
  return [...pieces, { role, text: rest }];
}

/**
 * Drops entries in the review's own order, facts first and oldest first, until the rest might fit.
 * Facts go in the review's own steps too, so that the start stays in the provider's prefix cache.
 * @param {Entry[]} entries
 * @param {number} budget
 */
function fit(entries, budget) {
  const facts = entries.filter((entry) => entry.role === 'fact');
  const others = entries.filter((entry) => entry.role !== 'fact');
  const roomForFacts = others.reduce((room, entry) => room - sizeOf(entry), budget);
  const excess = facts.reduce((sum, entry) => sum + sizeOf(entry), 0) - roomForFacts;
  const step = 2 ** Math.floor(Math.log2(Math.max(1, roomForFacts / 2)));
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
