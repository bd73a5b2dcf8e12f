// What the server sends. Times are milliseconds since the epoch, on its clock.

type State = 'CLOSED' | 'OPEN' | 'HALF_OPEN' | 'FORCED_OPEN' | 'DISABLED' | 'METRICS_ONLY';
type Health = 'UP' | 'DEGRADED' | 'DOWN';
type Figures = Record<string, number | Record<string, number>>;

interface Status {
  version: string;
  now: number;
  draining: boolean;
  latencyBoundsMs: number[];
  breakers: Breaker[];
  rateLimiters: RateLimiter[];
  bulkheads: Bulkhead[];
  components: Component[];
  actions: Action[];
}

interface Breaker {
  name: string;
  state: State;
  since: number;
  reason: string;
  openedBecause: string | null;
  adopted: boolean;
  probeInMs: number | null;
  gauges: Gauge[];
  window: { calls: number; failed: number; slow: number; minimum: number };
  totals: { successes: number; failures: number; ignored: number; slow: number; refusals: number };
  latency: { counts: number[]; maxMs: number } | null;
}

interface Gauge {
  label: string;
  value: number | null;
  limit: number;
  unit: string;
}

interface Transition {
  at: number;
  from: State;
  to: State;
  reason: string;
}

interface RateLimiter {
  name: string;
  limit: number;
  periodMs: number;
  isShared: boolean;
  available: number;
  waiting: number;
  granted: number;
  refusals: number;
}

interface Bulkhead {
  name: string;
  limit: number;
  inFlight: number;
  waiting: number;
  refusals: number;
}

interface Component {
  kind: string;
  name: string;
  health: Health;
  summary: string;
  breaker: string | null;
  figures: Figures;
}

interface Action {
  id: string;
  label: string;
}
