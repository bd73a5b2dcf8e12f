-- The start of each script. KEYS[1] is the prefix of every key, and ARGV[1] the request, as JSON.
-- Times are milliseconds on this server's clock; replicas send and receive only durations.

local request = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function key(...)
  return KEYS[1] .. ':' .. table.concat({ ... }, ':')
end

-- Returns a stored time or count, or nil for anything that no replica would have written.
local function whole(stored)
  local number = tonumber(stored)
  return number and number >= 0 and number < 1e14 and number % 1 == 0 and number or nil
end

-- Counts the live replicas that declare a name. Replicas with the same names share one set of them,
-- whose id is listed under 'rosters', so that a heartbeat need not touch each name.
local function declarers(name)
  local count = 0
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', key('rosters'), now, '+inf')) do
    if redis.call('SISMEMBER', key('declared', id), name) == 1 then
      count = count + redis.call('ZCOUNT', key('alive', id), now, '+inf')
    end
  end
  return count
end
