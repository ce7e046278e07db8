// Reads a session as a reviewer may see it: who said what, and which calls were made.
// Tool results, the agent's prose and its reasoning are left out.

import { isSubagent, stateOf } from '../guard/session-state.js';

/** @import { Session, SessionEvent } from '../host.js' */

/**
 * @typedef {object} Entry
 * @property {'human-instruction' | 'direct-parent-instruction' | 'checkpoint' | 'constraint'
 *   | 'fact'} role
 * @property {string} [text]
 * @property {string} [tool]
 * @property {string} [json] A call's arguments, not yet parsed: most are never sent.
 * @property {string} [question]
 * @property {boolean} [unmarked]
 */

const ASK_TOOL = 'ask_user_question';
const FAILED = 'This call failed or was refused.';

/**
 * Oldest first.
 * @param {Session} session
 * @param {number} pendingSeq The pending call's event, which is left out.
 * @returns {Entry[]}
 */
export function historyOf(session, pendingSeq) {
  return session.surface.nodes.flatMap((seq) => {
    const event = session.eventAt(seq);
    if (event.type === 'user/message') return messageEntries(session, event);
    return event.type === 'assistant/message' ? stepEntries(session, seq, pendingSeq) : [];
  });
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
 * @returns {Entry[]}
 */
function messageEntries(session, { seq, data: { source, content } }) {
  const text = textOf(content);
  switch (source?.kind) {
    case 'user':
      return [{ ...speakerOf(session, seq, source), text }];
    case 'agent-message': {
      const fromParent =
        isSubagent(session) &&
        session.isOwnSeq(seq) &&
        source.senderSessionId === session.header.parentSession;
      return [{ role: fromParent ? 'direct-parent-instruction' : 'fact', text }];
    }
    case 'user-question-reply': {
      const { questions, answers } = parseArguments(text);
      return answerEntries(questions, answers);
    }
    case 'compact-checkpoint':
      return [{ role: 'checkpoint', text }];
    case 'agent-instructions':
      return [{ role: 'constraint', text }];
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
 * @param {number} pendingSeq
 */
function stepEntries(session, replySeq, pendingSeq) {
  /** @type {Entry[]} */
  const entries = [];
  /** @type {Map<string, Entry>} */
  const calls = new Map();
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
    const result = resultOf(event);
    const entry = result && calls.get(result.id);
    if (entry && result.isError) entry.text = FAILED;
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
    // Of two questions with one id, nobody knows which was answered.
    if (asked.length !== 1 || !text) return [];
    return [{ role: 'human-instruction', text, question: describeQuestion(asked[0]) }];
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
