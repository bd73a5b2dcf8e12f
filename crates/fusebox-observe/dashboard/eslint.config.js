import js from '@eslint/js';
import globals from 'globals';

const markupSinks = ['innerHTML', 'outerHTML', 'insertAdjacentHTML'];

export default [
  { ignores: ['vendor'] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, uPlot: 'readonly' } },
    rules: {
      eqeqeq: ['error', 'smart'],
      'prefer-const': 'error',
      'no-restricted-properties': ['error', ...markupSinks.map((property) => ({ property, message: 'Names and reasons must stay text.' }))],
    },
  },
  { files: ['test/**'], languageOptions: { globals: globals.node } },
];
