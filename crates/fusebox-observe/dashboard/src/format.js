// Numbers, times and clauses as they are shown.

const plain = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' });
const day = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric' });

/** @type {(value: number) => string} */
export const number = (value) => (Math.abs(value) < 1e6 ? plain : compact).format(value);

/** @type {(value: number) => string} */
export const short = (value) => compact.format(value);

/** @type {(perSecond: number | null | undefined) => string} */
export const rate = (perSecond) => (perSecond == null ? '–' : (perSecond < 1 ? plain : perSecond < 1e4 ? whole : compact).format(perSecond));

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @type {(clause: string) => string} */
export const capitalised = (clause) => clause.charAt(0).toUpperCase() + clause.slice(1);

/** @type {(identifier: string) => string} */
export const words = (identifier) => identifier.replaceAll('_', ' ');

/** @type {(ms: number) => string} */
export const milliseconds = (ms) => (ms < 1000 ? `${precise.format(ms)} ms` : `${precise.format(ms / 1000)} s`);

/**
 * Formats a duration in whole seconds, with at most two units.
 * @param {number} ms
 */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return `${minutes} min ${seconds % 60} s`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/**
 * The time of day, with the date unless it is today.
 * @param {number} at
 * @param {number} now
 */
export function moment(at, now) {
  const today = new Date(at).toDateString() === new Date(now).toDateString();
  return today ? timeOfDay.format(at) : `${day.format(at)}, ${timeOfDay.format(at)}`;
}
