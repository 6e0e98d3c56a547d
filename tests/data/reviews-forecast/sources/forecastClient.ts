/** A small caching client for a weather service. */

export interface Forecast {
  city: string;
  hourlyCelsius: number[];
}

export type Transport = (path: string) => Promise<Forecast>;

export interface Options {
  /** How long a forecast stays fresh, in seconds. */
  ttlSeconds?: number;
  /** Extra attempts after the first. Zero turns retrying off. */
  retries?: number;
}

interface Entry {
  forecast: Forecast;
  expiresAtMs: number;
}

const MAX_ENTRIES = 100;
const BASE_DELAY_MS = 200;

function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

export class ForecastClient {
  private readonly cache = new Map<string, Entry>();
  private readonly transport: Transport;
  private readonly ttlMs: number;
  private readonly retries: number;

  constructor(transport: Transport, options: Options = {}) {
    this.transport = transport;
    this.ttlMs = (options.ttlSeconds ?? 300) * 1000;
    this.retries = options.retries ?? 2;
  }

  /** Returns a fresh forecast. City names ignore case and outer spaces. */
  async get(city: string): Promise<Forecast> {
    const key = city.trim().toLowerCase();
    const hit = this.cache.get(key);
    if (hit && hit.expiresAtMs > Date.now()) {
      return structuredClone(hit.forecast);
    }
    const forecast = await this.load(key);
    this.store(key, forecast);
    return structuredClone(forecast);
  }

  /** Forgets one city, so that the next call asks the service again. */
  invalidate(city: string): void {
    this.cache.delete(city.trim().toLowerCase());
  }

  private async load(key: string): Promise<Forecast> {
    const path = `/forecast?city=${encodeURIComponent(key)}`;
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.transport(path);
      } catch (error) {
        if (attempt >= this.retries) {
          throw error;
        }
        await sleep(BASE_DELAY_MS * 2 ** attempt);
      }
    }
  }

  private store(key: string, forecast: Forecast): void {
    this.cache.delete(key);
    this.cache.set(key, { forecast, expiresAtMs: Date.now() + this.ttlMs });
    for (const oldest of this.cache.keys()) {
      if (this.cache.size <= MAX_ENTRIES) {
        break;
      }
      this.cache.delete(oldest);
    }
  }
}

/** Returns the median temperature, or null if there are no readings. */
export function medianCelsius(forecast: Forecast): number | null {
  const sorted = [...forecast.hourlyCelsius].sort((a, b) => a - b);
  if (sorted.length === 0) {
    return null;
  }
  const middle = Math.floor(sorted.length / 2);
  return sorted.length % 2 === 1
    ? sorted[middle]
    : (sorted[middle - 1] + sorted[middle]) / 2;
}
