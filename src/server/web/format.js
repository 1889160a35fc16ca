/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 60) return `${seconds < 10 ? Math.round(seconds * 10) / 10 : Math.round(seconds)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${Math.floor(seconds % 60)}s`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)}h${Math.floor(seconds / 60) % 60}m` : `${Math.floor(seconds / 86400)}d`;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes) / 10)));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** In the browser's time zone. @param {string | number} time */
export const formatClock = (time) => CLOCK.format(new Date(time));
/** @param {string} time */
export const formatTime = (time) => `${DAY.format(new Date(time))}, ${formatClock(time)}`;
/** @param {number} number @param {string} noun */
export const counted = (number, noun, plural = `${noun}s`) => `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
