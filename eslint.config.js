import js from '@eslint/js';
import globals from 'globals';

const rules = { ...js.configs.recommended.rules, eqeqeq: 'error', 'prefer-const': 'error' };

export default [
  { ignores: ['.*/', 'dist/'] },
  { files: ['producers/dsh/**/*.js'], languageOptions: { globals: globals.nodeBuiltin }, rules },
  {
    files: ['dcar_worker/console/static/*.js'],
    languageOptions: { globals: globals.browser },
    rules,
  },
];
