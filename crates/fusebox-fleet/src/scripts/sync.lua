-- Takes all that one replica has to say, and answers with what the fleet has decided.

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

local me, trips, has_news = ask.replica, {}, false
local answer = { now = now, trips = {}, recoveredMsAgo = {}, unreadable = {} }

local function keep_in(set, member, till)
  redis.call('ZREMRANGEBYSCORE', set, '-inf', now)
  redis.call('ZADD', set, till, member)
  redis.call('PEXPIRE', set, ALIVE_FOR)
end

local function beat()
  if ask.leftRoster then
    redis.call('ZREM', key('alive', ask.leftRoster), me)
  end
  local till = ask.isLeaving and 0 or now + ALIVE_FOR
  keep_in(key('replicas'), me, till)
  keep_in(key('alive', ask.roster), me, till)
  keep_in(key('rosters'), ask.roster, now + ALIVE_FOR)
  for _, name in ipairs(ask.declared or {}) do
    redis.call('SADD', key('declared', ask.roster), name)
  end
  answer.needsDeclared = redis.call('PEXPIRE', key('declared', ask.roster), ALIVE_FOR) == 0
  answer.replicas = redis.call('ZCOUNT', key('replicas'), now, '+inf')
  if answer.replicas ~= ask.replicas or ask.wantsNames then
    answer.names = table.concat(redis.call('ZRANGEBYSCORE', key('replicas'), now, '+inf', 'LIMIT', 0, NAMES_SHOWN), '\n')
  end
  -- A new epoch tells a replica that this server has lost what it knew.
  redis.call('HSETNX', key('meta'), 'epoch', now .. ' ' .. me)
  redis.call('PEXPIRE', key('meta'), REMEMBERED_FOR)
  answer.epoch = redis.call('HGET', key('meta'), 'epoch')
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
      answer.unreadable['the trip of ' .. all[i]] = true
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
  has_news = true
end

local function close(name)
  trips[name] = nil
  redis.call('HDEL', key('trips'), name)
  redis.call('DEL', key('votes', name), key('failed', name))
  redis.call('SET', key('closed', name), now, 'PX', REMEMBERED_FOR)
  has_news = true
end

local function quorum(name)
  return ask.quorum or math.max(2, math.floor(declarers('breaker ' .. name) / 2) + 1)
end

-- A replica's failed probes hold the others open once. It gets another say only when a quorum has
-- had one, so that a few sick replicas cannot keep the rest from recovering.
local function fail_probes(name, wait)
  local failed = key('failed', name)
  if redis.call('SADD', failed, me) == 0 then
    return
  end
  if redis.call('SCARD', failed) >= quorum(name) then
    redis.call('DEL', failed)
    redis.call('SADD', failed, me)
  end
  redis.call('PEXPIRE', failed, wait + REMEMBERED_FOR)
  open(name, wait)
end

local function vote(name, said, trip)
  local at, votes = now - said.msAgo, key('votes', name)
  if at <= (whole(redis.call('GET', key('closed', name))) or 0) then
    return
  end
  keep_in(votes, me, now + math.min(said.waitMs, ALIVE_FOR))
  if trip and not is_free(trip) then
    if said.hasProbed and at >= trip.probeAt - SKEW then
      fail_probes(name, said.waitMs)
    end
  elseif redis.call('ZCOUNT', votes, now, '+inf') >= quorum(name) then
    redis.call('DEL', key('failed', name))
    open(name, said.waitMs)
  end
end

local function take_turn(name, use, trip)
  if not trip or now < trip.probeAt or is_free(trip) or redis.call('SISMEMBER', key('failed', name), me) == 1 then
    return
  end
  local is_mine = trip.prober == me
  if is_mine and use == 'probing' then
    trip.activeAt = now
  elseif now - trip.turnEnds < ((is_mine or use == 'idle') and TURN_RESERVED or 0) then
    return
  end
  trip.prober, trip.turnEnds = me, now + TURN
  save(name, trip)
end

local function hear(name, said)
  if said.waitMs and (ask.epoch or answer.epoch) == answer.epoch then
    vote(name, said, trips[name])
  else
    redis.call('ZREM', key('votes', name), me)
  end
  if said.hasRecovered and trips[name] and now - said.msAgo >= trips[name].since then
    close(name)
  elseif said.use then
    take_turn(name, said.use, trips[name])
  end
  local closed_at = not trips[name] and whole(redis.call('GET', key('closed', name)))
  answer.recoveredMsAgo[name] = closed_at and math.max(now - closed_at, 0) or nil
end

-- The latest order wins, by when it was given and not by when it arrives. One that lifts an override
-- is kept too, so that a replica that was away cannot bring that back.
local function order(name, given)
  local latest = whole(string.match(redis.call('HGET', key('orders'), name) or '', '^%d+')) or 0
  local stamp = given.stamp or now - given.msAgo
  if not given.stamp and given.msAgo < SKEW then
    stamp = math.max(stamp, latest + 1)
  end
  if stamp > latest then
    redis.call('HSET', key('orders'), name, stamp .. ' ' .. given.order .. ' ' .. given.by)
    redis.call('HSET', key('meta'), 'orders', redis.sha1hex(now .. me .. name .. stamp))
    has_news = true
    -- One that arrives late ends no trip that came after it.
    if not given.stamp and (given.msAgo < SKEW or trips[name] and stamp >= trips[name].since) then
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
    answer.unreadable[what] = true
  end
end

beat()
skipping_unreadable('the trips', read_trips)
for name, given in pairs(ask.orders) do
  order(name, given)
end
for name, said in pairs(ask.breakers) do
  skipping_unreadable('the votes of ' .. name, hear, name, said)
end

for name, trip in pairs(trips) do
  local has_turn = trip.prober == me and trip.turnEnds > now
  answer.trips[name] = { probeInMs = math.max(trip.probeAt - now, 0), hasTurn = has_turn, isFree = is_free(trip) }
end
answer.ordersVersion = answer.epoch .. (redis.call('HGET', key('meta'), 'orders') or '')
if answer.ordersVersion ~= ask.ordersVersion then
  skipping_unreadable('the overrides', function()
    local all = redis.call('HGETALL', key('orders'))
    answer.orders = {}
    for i = 1, #all, 2 do
      answer.orders[all[i]] = all[i + 1]
    end
  end)
end
if has_news then
  redis.call('PUBLISH', key('news'), '')
end
return cjson.encode(answer)
