-- Takes one replica's whole state, and returns what the fleet has decided.

local ALIVE_FOR = 5000
-- A turn to probe lapses unless probes are being made.
local TURN = 1500
-- How long a vacant turn is kept for a replica that has calls to make.
local TURN_RESERVED = 1200
-- With no probe for this long, calls are too few to ration, and each replica probes for itself.
local FREE_AFTER = 5000
local REMEMBERED_FOR = 3600000
-- How far a replica's timer may be ahead of the fleet's.
local SKEW = 250
local NAMES_SHOWN = 32

local replica = request.replica
local trips = {}
local has_changed = false
local response = { now = now, trips = {}, recoveredMsAgo = {}, unreadable = {} }

local function keep_in(set, member, expires_at)
  redis.call('ZREMRANGEBYSCORE', set, '-inf', now)
  redis.call('ZADD', set, expires_at, member)
  redis.call('PEXPIRE', set, ALIVE_FOR)
end

local function heartbeat()
  if request.previousDeclarationsId then
    redis.call('ZREM', key('alive', request.previousDeclarationsId), replica)
  end
  local expires_at = request.isLeaving and 0 or now + ALIVE_FOR
  keep_in(key('replicas'), replica, expires_at)
  keep_in(key('alive', request.declarationsId), replica, expires_at)
  keep_in(key('rosters'), request.declarationsId, now + ALIVE_FOR)
  for _, name in ipairs(request.declared or {}) do
    redis.call('SADD', key('declared', request.declarationsId), name)
  end
  response.needsDeclared = redis.call('PEXPIRE', key('declared', request.declarationsId), ALIVE_FOR) == 0
  response.replicas = redis.call('ZCOUNT', key('replicas'), now, '+inf')
  if response.replicas ~= request.replicas or request.wantsNames then
    response.names = table.concat(redis.call('ZRANGEBYSCORE', key('replicas'), now, '+inf', 'LIMIT', 0, NAMES_SHOWN), '\n')
  end
  -- A new epoch tells a replica that this server has lost what it knew.
  redis.call('HSETNX', key('meta'), 'epoch', now .. ' ' .. replica)
  redis.call('PEXPIRE', key('meta'), REMEMBERED_FOR)
  response.epoch = redis.call('HGET', key('meta'), 'epoch')
end

local function parse_trip(text)
  local is_json, stored = pcall(cjson.decode, text)
  if not is_json or type(stored) ~= 'table' then
    return nil
  end
  local trip = { prober = type(stored.prober) == 'string' and stored.prober or nil }
  for _, field in ipairs({ 'since', 'probeAt', 'turnEnds', 'activeAt' }) do
    trip[field] = whole(stored[field])
    if not trip[field] then
      return nil
    end
  end
  return trip
end

local function read_trips()
  local all = redis.call('HGETALL', key('trips'))
  for i = 1, #all, 2 do
    local trip = parse_trip(all[i + 1])
    if not trip then
      response.unreadable['the trip of ' .. all[i]] = true
    elseif now - trip.activeAt > REMEMBERED_FOR then
      redis.call('HDEL', key('trips'), all[i])
    else
      trips[all[i]] = trip
    end
  end
end

local function is_free(trip)
  return now - trip.activeAt > FREE_AFTER
end

local function save(name, trip)
  trips[name] = trip
  redis.call('HSET', key('trips'), name, cjson.encode(trip))
  local kept_for = math.max(trip.probeAt - now, 0) + REMEMBERED_FOR
  redis.call('PEXPIRE', key('trips'), math.max(kept_for, redis.call('PTTL', key('trips'))))
end

local function open(name, wait)
  save(name, { since = now, probeAt = now + wait, turnEnds = now + wait, activeAt = now + wait })
  redis.call('DEL', key('closed', name))
  has_changed = true
end

local function close(name)
  trips[name] = nil
  redis.call('HDEL', key('trips'), name)
  redis.call('DEL', key('votes', name), key('failed', name))
  redis.call('SET', key('closed', name), now, 'PX', REMEMBERED_FOR)
  has_changed = true
end

local function quorum(name)
  return request.quorum or math.max(2, math.floor(declarers('breaker ' .. name) / 2) + 1)
end

-- A replica's failed probes hold the others open once. They count again only when a quorum has
-- failed too, so that a few sick replicas cannot keep the rest from recovering.
local function fail_probes(name, wait)
  local failed = key('failed', name)
  if redis.call('SADD', failed, replica) == 0 then
    return
  end
  if redis.call('SCARD', failed) >= quorum(name) then
    redis.call('DEL', failed)
    redis.call('SADD', failed, replica)
  end
  redis.call('PEXPIRE', failed, wait + REMEMBERED_FOR)
  open(name, wait)
end

local function vote(name, report, trip)
  local at = now - report.msAgo
  local votes = key('votes', name)
  if at <= (whole(redis.call('GET', key('closed', name))) or 0) then
    return
  end
  keep_in(votes, replica, now + math.min(report.waitMs, ALIVE_FOR))
  if trip and not is_free(trip) then
    if report.hasProbed and at >= trip.probeAt - SKEW then
      fail_probes(name, report.waitMs)
    end
  elseif redis.call('ZCOUNT', votes, now, '+inf') >= quorum(name) then
    redis.call('DEL', key('failed', name))
    open(name, report.waitMs)
  end
end

local function take_turn(name, demand, trip)
  if not trip or now < trip.probeAt or is_free(trip) or redis.call('SISMEMBER', key('failed', name), replica) == 1 then
    return
  end
  local is_mine = trip.prober == replica
  if is_mine and demand == 'probing' then
    trip.activeAt = now
  elseif now - trip.turnEnds < ((is_mine or demand == 'idle') and TURN_RESERVED or 0) then
    return
  end
  trip.prober = replica
  trip.turnEnds = now + TURN
  save(name, trip)
end

local function apply_report(name, report)
  if report.waitMs and (request.epoch or response.epoch) == response.epoch then
    vote(name, report, trips[name])
  else
    redis.call('ZREM', key('votes', name), replica)
  end
  if report.hasRecovered and trips[name] and now - report.msAgo >= trips[name].since then
    close(name)
  elseif report.demand then
    take_turn(name, report.demand, trips[name])
  end
  local closed_at = not trips[name] and whole(redis.call('GET', key('closed', name)))
  response.recoveredMsAgo[name] = closed_at and math.max(now - closed_at, 0) or nil
end

-- The latest override wins, by when it was given and not by when it arrives. A `close` or `reset`
-- is kept too, so that a replica that was cut off cannot bring back what it lifted.
local function store_override(name, update)
  local latest = whole(string.match(redis.call('HGET', key('orders'), name) or '', '^%d+')) or 0
  local timestamp = update.timestamp or now - update.msAgo
  if not update.timestamp and update.msAgo < SKEW then
    timestamp = math.max(timestamp, latest + 1)
  end
  if timestamp > latest then
    redis.call('HSET', key('orders'), name, timestamp .. ' ' .. update.action .. ' ' .. update.by)
    redis.call('HSET', key('meta'), 'orders', redis.sha1hex(now .. replica .. name .. timestamp))
    has_changed = true
    -- An override that arrives late ends no trip that came after it.
    if not update.timestamp and (update.msAgo < SKEW or trips[name] and timestamp >= trips[name].since) then
      close(name)
    end
  end
end

local function skipping_unreadable(what, ...)
  local is_done, result = pcall(...)
  if not is_done then
    local message = type(result) == 'table' and result.err or result
    if not string.find(message, 'WRONGTYPE') then
      error(result)
    end
    response.unreadable[what] = true
  end
end

heartbeat()
skipping_unreadable('the trips', read_trips)
for name, update in pairs(request.overrides) do
  store_override(name, update)
end
for name, report in pairs(request.breakers) do
  skipping_unreadable('the votes of ' .. name, apply_report, name, report)
end

for name, trip in pairs(trips) do
  local has_turn = trip.prober == replica and trip.turnEnds > now
  response.trips[name] = { probeInMs = math.max(trip.probeAt - now, 0), hasTurn = has_turn, isFree = is_free(trip) }
end
response.overridesVersion = response.epoch .. (redis.call('HGET', key('meta'), 'orders') or '')
if response.overridesVersion ~= request.overridesVersion then
  skipping_unreadable('the overrides', function()
    local all = redis.call('HGETALL', key('orders'))
    response.overrides = {}
    for i = 1, #all, 2 do
      response.overrides[all[i]] = all[i + 1]
    end
  end)
end
if has_changed then
  redis.call('PUBLISH', key('news'), '')
end
return cjson.encode(response)
