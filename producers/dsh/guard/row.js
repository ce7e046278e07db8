// Reads the config of the `id: dcar` row from the patches, also when DSH would not pass it on.

import { join } from 'node:path';

import { loadOptionalPatches } from '@deepseek-ai/dsh-app-boot';

/** @import { Context, PatchRow } from '../host.js' */

/** DSH skips a patch row that names another package than the one that is loaded. */
export const ORIGINAL_PACKAGE = '@lytharalab/dsh-cons-auto-review';

/**
 * The last `dcar` row that has a config. Its `!!js` values are not evaluated.
 * @param {Context} ctx
 * @returns {PatchRow | undefined}
 */
export function lastRow({ profileContext: { patchPath, home, overlays } }) {
  const files = [patchPath, join(home, 'cordis.patch.yml')];
  /** @type {PatchRow[]} */
  const patches = [...files.flatMap((file) => loadOptionalPatches('dsh', file) ?? []), ...overlays];
  return patches
    .flatMap((patch) => patch.insert ?? [patch])
    .findLast((row) => row.id === 'dcar' && 'config' in row);
}
