// DSH resolves its own packages for any plugin inside a profile.
declare module '@deepseek-ai/dsh-app-boot' {
  export function loadOptionalPatches(
    program: string,
    file: string,
  ): import('./host.js').PatchRow[] | undefined;
}
