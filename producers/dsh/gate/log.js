// The calls, results and text in a session's events.

/** @import { Content, SessionEvent } from '../host.js' */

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
 * @param {SessionEvent} event
 * @returns {{ id: string, content: Content, isError?: boolean } | undefined}
 */
export function resultOf({ type, data }) {
  if (type === 'tool/result') return { ...data.message, id: data.message.toolCallId };
  return type === 'tool/ptc-dispatch' ? { ...data, id: data.subCallId } : undefined;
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

/** @param {Content} content */
export function textOf(content = []) {
  return content.map(({ type, text }) => (type === 'text' ? text : `[${type}]`)).join('\n');
}
