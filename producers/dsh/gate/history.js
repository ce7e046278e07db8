// Reads a session as a reviewer may see it: who said what, and which calls were made.
// Tool results, the agent's prose and its reasoning are left out.

import { isSubagent, stateOf } from '../guard/session-state.js';
import { originOf, vouchedMessages } from './lineage.js';

/** @import { Context, Session, SessionEvent } from '../host.js' */

/**
 * @typedef {object} Entry
 * @property {'human-instruction' | 'direct-parent-instruction' | 'checkpoint' | 'constraint'
 *   | 'fact'} role
 * @property {string} [text]
 * @property {string} [tool]
 * @property {string} [json] A call's arguments, not yet parsed: most are never sent.
 * @property {string} [question]
 * @property {boolean} [unmarked]
 * @property {boolean} [fromFile] A project instruction. These have a budget of their own.
 */

const ASK_TOOL = 'ask_user_question';
const FAILED = 'This call failed or was refused.';
const REJECTED = 'A person was asked about this call, and rejected it.';

/**
 * Oldest first.
 * @param {Context} ctx
 * @param {Session} session
 * @param {number} pendingSeq The pending call's event, which is left out.
 * @returns {Entry[]}
 */
export function historyOf(ctx, session, pendingSeq) {
  const { nodes } = session.surface;
  const vouched = vouchedMessages(ctx, session);
  const groups = nodes.map((seq) => entriesAt(session, seq, vouched, pendingSeq));
  const lastCopied = isSubagent(session)
    ? groups.findLastIndex((group, at) => !session.isOwnSeq(nodes[at]) && group.some(isHuman))
    : -1;
  if (lastCopied >= 0) groups[lastCopied].push(...saidSinceTheFork(ctx, session));
  return groups.flat();
}

/**
 * A fork has a copy of the person's words up to the turn that made it. What they said from then
 * on may take a permission back.
 * @param {Context} ctx
 * @param {Session} fork
 * @returns {Entry[]}
 */
function saidSinceTheFork(ctx, fork) {
  const origin = originOf(ctx, fork);
  if (!origin) throw new Error('the session that this one was forked from is not loaded');
  const said = [];
  for (let seq = origin.from; seq < origin.root.seq; seq++) {
    said.push(...entriesAt(origin.root, seq).filter(isHuman));
  }
  return said.map(({ text, question }) => ({ role: 'constraint', text, question }));
}

/** @param {Entry} entry */
function isHuman({ role }) {
  return role === 'human-instruction';
}

/**
 * @param {Session} session
 * @param {number} seq
 * @param {Set<string>} [vouched] The parent's messages that can authorise.
 * @param {number} [pendingSeq]
 */
function entriesAt(session, seq, vouched, pendingSeq) {
  const event = session.eventAt(seq);
  if (event.type === 'user/message') return messageEntries(session, event, vouched);
  return event.type === 'assistant/message' ? stepEntries(session, seq, pendingSeq) : [];
}

/**
 * The call that this event starts, if it starts one: the agent's own, or a program's.
 * @param {SessionEvent} event
 * @returns {{ id: string, tool: string, json: string } | undefined}
 */
export function startedCall({ type, data }) {
  if (type === 'tool/call') return { id: data.callId, tool: data.name, json: data.arguments };
  if (type !== 'tool/ptc-dispatch-start') return undefined;
  return { id: data.subCallId, tool: data.name, json: JSON.stringify(data.arguments) };
}

/**
 * As DSH reads a call's arguments: text that is not JSON stays text.
 * @param {string} json
 * @returns {any}
 */
export function parseArguments(json) {
  try {
    return json ? JSON.parse(json) : {};
  } catch {
    return json;
  }
}

/**
 * @param {Session} session
 * @param {SessionEvent} event
 * @param {Set<string>} [vouched]
 * @returns {Entry[]}
 */
function messageEntries(session, { seq, data: { id, source, content } }, vouched) {
  const text = textOf(content);
  switch (source?.kind) {
    case 'user':
      return [{ ...speakerOf(session, seq, source), text }];
    case 'agent-message': {
      const fromParent =
        isSubagent(session) &&
        session.isOwnSeq(seq) &&
        source.senderSessionId === session.header.parentSession;
      if (!fromParent) return [{ role: 'fact', text }];
      return [{ role: vouched?.has(id) ? 'direct-parent-instruction' : 'constraint', text }];
    }
    case 'user-question-reply': {
      const { questions, answers } = parseArguments(text);
      return answerEntries(questions, answers);
    }
    case 'compact-checkpoint':
      return [{ role: 'checkpoint', text }];
    case 'agent-instructions':
      return [{ role: 'constraint', text, fromFile: true }];
    case 'ptc-mode': // a tool's result
      return [];
    default:
      return [{ role: 'fact', text }];
  }
}

/**
 * DSH gives a parent's task the same source as an SDK prompt; only its place tells them apart.
 * @param {Session} session
 * @param {number} seq
 * @param {{ rpcId?: string }} source
 * @returns {Entry}
 */
function speakerOf(session, seq, source) {
  if (source.rpcId) return { role: 'human-instruction' };
  const { taskAt, delegatedAt = Infinity } = stateOf(session);
  if (seq === taskAt) return { role: 'direct-parent-instruction' };
  const inSubagent = seq > delegatedAt || (isSubagent(session) && session.isOwnSeq(seq));
  return inSubagent ? { role: 'fact' } : { role: 'human-instruction', unmarked: true };
}

/**
 * The calls that followed one reply of the model. They come from the log, which also has those
 * made inside programs, and lacks those of the reply that have not started.
 * @param {Session} session
 * @param {number} replySeq
 * @param {number} [pendingSeq]
 */
function stepEntries(session, replySeq, pendingSeq) {
  /** @type {Entry[]} */
  const entries = [];
  /** @type {Map<string, Entry>} */
  const calls = new Map();
  /** @type {Map<string, Entry | undefined>} By the id of the ask. */
  const asked = new Map();
  for (let seq = replySeq + 1; seq < session.seq; seq++) {
    const event = session.eventAt(seq);
    if (event.type === 'assistant/message' || event.type === 'step/end') break;
    const call = seq === pendingSeq ? undefined : startedCall(event);
    if (call) {
      /** @type {Entry} */
      const entry = { role: 'fact', tool: call.tool, json: call.json };
      // With an id used twice, a result could be taken for another call's.
      calls.set(call.id, calls.has(call.id) ? { role: 'fact' } : entry);
      entries.push(entry);
    }
    if (event.type === 'approval/asked') asked.set(event.data.id, calls.get(event.data.callId));
    if (event.type === 'approval/decided' && event.data.outcome === 'rejected') {
      const entry = asked.get(event.data.id);
      if (entry) entry.text = REJECTED;
    }
    const result = resultOf(event);
    const entry = result && calls.get(result.id);
    if (entry && result.isError) entry.text ??= FAILED;
    else if (entry?.tool === ASK_TOOL) {
      const { questions } = parseArguments(entry.json ?? '');
      entries.push(...answerEntries(questions, parseArguments(textOf(result?.content)).answers));
    }
  }
  return entries;
}

/** @param {SessionEvent} event */
function resultOf({ type, data }) {
  if (type === 'tool/result') return { ...data.message, id: data.message.toolCallId };
  return type === 'tool/ptc-dispatch' ? { ...data, id: data.subCallId } : undefined;
}

/**
 * @param {any} questions
 * @param {any} answers
 * @returns {Entry[]}
 */
function answerEntries(questions, answers) {
  if (!Array.isArray(questions) || !Array.isArray(answers)) return [];
  return answers.flatMap(({ id, selected = [], custom }) => {
    const asked = questions.filter((question) => question.id === id);
    const text = [...selected, custom].filter(Boolean).join('\n');
    // Of two questions with one id, nobody knows which was answered. A "no" must still count.
    const role = asked.length === 1 ? 'human-instruction' : 'constraint';
    return text ? [{ role, text, question: asked.map(describeQuestion).join('\n\n') }] : [];
  });
}

/** @param {{ question: string, options?: { label: string, description?: string }[] }} asked */
function describeQuestion({ question, options = [] }) {
  const choices = options.map((o) => `- ${o.label}${o.description ? `: ${o.description}` : ''}`);
  return [question, ...choices].join('\n');
}

/** @param {{ type: string, text?: string }[]} content */
function textOf(content = []) {
  return content.map(({ type, text }) => (type === 'text' ? text : `[${type}]`)).join('\n');
}
