// What the gate says and decides by itself while it has no bridge. It never allows.

import { createHash, randomUUID } from 'node:crypto';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** @import { Config, Execution } from '../host.js' */
/** @import { Verdict } from './judge.js' */

const WORDS = {
  zh: {
    ask: 'DCAR 未能完成自动审查，请人工核对后决定是否执行。',
    noBridge: 'DCAR 的桥接进程无法启动或已中断，可运行 dcar doctor 排查：',
    tool: '工具：',
    arguments: '参数：',
    cut: '……（已截断）',
    command: '查看和管理 DCAR 自动审查',
    off: 'DCAR 已关闭，本会话的权限模式：',
    notOn: 'DCAR 本未开启，本会话的权限模式：',
  },
  en: {
    ask: 'DCAR could not review this call. Please check it yourself.',
    noBridge: "DCAR's bridge could not start or has ended. Try `dcar doctor`: ",
    tool: 'Tool: ',
    arguments: 'Arguments: ',
    cut: '... (cut)',
    command: 'Inspect and manage the DCAR gate',
    off: "DCAR is off. This session's permission preset: ",
    notOn: "DCAR was not on. This session's permission preset: ",
  },
};
const DEFAULT_ACTION_CHARS = 3000;

export class Fallback {
  #file;
  #row;
  /** @type {Config} The `review` settings that the bridge last reported, in any run. */
  #known = {};

  /**
   * @param {string} home
   * @param {Config} row
   */
  constructor(home, row) {
    const profile = createHash('sha256').update(import.meta.url).digest('hex').slice(0, 16);
    this.#file = join(home, `dsh-${profile}.json`);
    this.#row = row;
    try {
      this.#known = JSON.parse(readFileSync(this.#file, 'utf8'));
    } catch {
      // The bridge has not run yet.
    }
  }

  /** @param {Config} review */
  remember(review) {
    const text = JSON.stringify(review);
    if (text === JSON.stringify(this.#known)) return;
    this.#known = review;
    try {
      const draft = `${this.#file}.${process.pid}`;
      writeFileSync(draft, text);
      renameSync(draft, this.#file);
    } catch {
      // It still holds for this process.
    }
  }

  /** @param {Config} [overrides] */
  words(overrides) {
    return this.#review(overrides).language === 'en' ? WORDS.en : WORDS.zh;
  }

  /**
   * @param {unknown} error
   * @param {Config} overrides
   */
  explain(error, overrides) {
    return this.words(overrides).noBridge + visible(causeOf(error));
  }

  /**
   * @param {unknown} error
   * @param {Execution} exec
   * @param {Config} overrides
   * @param {boolean} canAsk
   * @returns {Verdict}
   */
  verdict(error, exec, overrides, canAsk) {
    // Which layer is locked is unknown here, so a `deny` in any of them holds.
    const layers = [this.#known, this.#row.review, overrides.review];
    const deny = !canAsk || layers.some((layer) => layer?.onError === 'deny');
    const cause = `${this.explain(error, overrides)} [DCAR_UNAVAILABLE]`;
    const lines = [this.words(overrides).ask, cause, ...this.#describe(exec, overrides)];
    return {
      decision: deny ? 'deny' : 'ask',
      errorCode: 'DCAR_UNAVAILABLE',
      reason: `the DCAR bridge failed: ${causeOf(error)}`,
      displayReason: lines.join('\n'),
      requestId: randomUUID().replaceAll('-', ''),
    };
  }

  /**
   * @param {Execution} exec
   * @param {Config} overrides
   */
  #describe(exec, overrides) {
    const { showAction, maxActionChars = DEFAULT_ACTION_CHARS } = this.#review(overrides);
    if (showAction === false) return [];
    const words = this.words(overrides);
    const text = JSON.stringify(shortestFirst(exec.arguments));
    const shown = text.length > maxActionChars ? text.slice(0, maxActionChars) + words.cut : text;
    return [words.tool + visible(exec.name), words.arguments + visible(shown)];
  }

  /**
   * @param {Config} [overrides]
   * @returns {Config}
   */
  #review(overrides) {
    return { ...this.#known, ...this.#row.review, ...overrides?.review };
  }
}

/** @param {any} fields No long value may push the command or the path out of sight. */
function shortestFirst(fields) {
  if (typeof fields !== 'object' || fields === null || Array.isArray(fields)) return fields;
  const size = (/** @type {string} */ name) => JSON.stringify(fields[name]).length;
  const rank = (/** @type {string} */ name) => (['command', 'file_path'].includes(name) ? 0 : 1);
  const names = Object.keys(fields).sort((a, b) => rank(a) - rank(b) || size(a) - size(b));
  return Object.fromEntries(names.map((name) => [name, fields[name]]));
}

/** @param {unknown} error */
function causeOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} text Whatever could hide or reorder its neighbours becomes an escape. */
function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu, (char) => {
    return `\\u${char.codePointAt(0)?.toString(16).padStart(4, '0')}`;
  });
}
