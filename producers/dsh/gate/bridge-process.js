// One run of the Python bridge: JSON lines in and out, until it ends or stops answering.

import { spawn } from 'node:child_process';
import { mkdirSync } from 'node:fs';

/** @import { Launch } from './launch.js' */

/**
 * @typedef {object} Listener
 * @property {(message: any) => void} onMessage
 * @property {(why: string) => void} onEnd
 * @property {() => boolean} isBusy
 */

const PING_MS = 2000;
const SILENT_PINGS_WHILE_STARTING = 30;
const SILENT_PINGS = 5;
const STDERR_CHARS = 2000;

export class BridgeProcess {
  #child;
  #watchdog;
  #pingsLeft = SILENT_PINGS_WHILE_STARTING;
  #unfinishedLine = '';
  #stderr = '';
  #ended = false;
  #listener;

  /**
   * @param {Launch} launch
   * @param {Listener} listener
   */
  constructor({ python, home, env }, listener) {
    this.#listener = listener;
    mkdirSync(home, { recursive: true, mode: 0o700 });
    // -I and this directory keep the workspace off the module path.
    const options = { cwd: home, env, windowsHide: true };
    const child = (this.#child = spawn(python, ['-I', '-m', 'dcar_client.bridge'], options));
    // An unhandled `error` event would end DSH. A broken pipe is followed by `close`.
    child.on('error', (error) => this.#end(error.message));
    for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.on('error', () => {});
    child.on('close', (code, signal) => {
      const lastWords = this.#stderr.trim().split('\n').at(-1);
      this.#end(`${python} ended (${signal ?? `exit code ${code}`}). ${lastWords}`.trim());
    });
    child.stdout.setEncoding('utf8').on('data', (text) => this.#read(text));
    child.stderr.setEncoding('utf8').on('data', (text) => {
      this.#stderr = (this.#stderr + text).slice(-STDERR_CHARS);
    });
    this.#watchdog = setInterval(() => this.#ping(), PING_MS).unref();
  }

  /** @param {object} message */
  send(message) {
    this.#child.stdin.write(`${JSON.stringify(message)}\n`);
  }

  /** At the end of its input the bridge cancels its calls, delivers its reports and exits. */
  close() {
    this.#child.stdin.end();
  }

  /** @param {string} text */
  #read(text) {
    this.#pingsLeft = SILENT_PINGS;
    const lines = (this.#unfinishedLine + text).split('\n');
    this.#unfinishedLine = lines.pop() ?? '';
    try {
      for (const line of lines) this.#listener.onMessage(JSON.parse(line));
    } catch (error) {
      this.#end(`it wrote something unreadable (${error})`);
    }
  }

  /** Counts pings rather than time, so that a laptop's sleep is not taken for a hang. */
  #ping() {
    if (!this.#listener.isBusy()) return;
    if (this.#pingsLeft-- > 0) this.send({ op: 'ping' });
    else this.#end('it stopped answering');
  }

  /** @param {string} why */
  #end(why) {
    if (this.#ended) return;
    this.#ended = true;
    clearInterval(this.#watchdog);
    this.#child.kill('SIGKILL');
    this.#listener.onEnd(why);
  }
}
