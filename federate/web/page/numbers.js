// Numbers, and how they are shown.

export const KMH = 3.6; // for each m/s

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** For sorting, so that saf-10 follows saf-9. */
export const byName = (one, other) => one.name.localeCompare(other.name, "en", { numeric: true });

/** Seconds as 4:05, or 1:04:05. */
export function clockText(seconds) {
  const whole = Math.max(Math.floor(seconds + 1e-6), 0);
  const pad = (number) => String(number).padStart(2, "0");
  const minutes = Math.floor(whole / 60) % 60;
  return `${whole >= 3600 ? `${Math.floor(whole / 3600)}:${pad(minutes)}` : minutes}:${pad(whole % 60)}`;
}
