// Where an agent's call would run.

/** @import { Agent, Context } from '../host.js' */

/**
 * @param {Context} ctx
 * @param {Agent} agent
 * @param {string} tool
 * @param {AbortSignal} signal
 */
export async function placeOf(ctx, agent, tool, signal) {
  const cwd = await ctx.workingDirectory.ensure(agent, signal);
  const parameters = ctx.tools.get(tool, agent)?.parameters?.properties ?? {};
  return {
    workspace: agent.session.header.cwd ?? process.cwd(),
    cwd,
    localFiles: agent.ctx.get('fs')?.processPathFromHostPath(cwd) === cwd,
    // DSH's persistent shells have the same names as the others, but take no `workdir`.
    persistentShell: 'command' in parameters && !('workdir' in parameters),
  };
}
