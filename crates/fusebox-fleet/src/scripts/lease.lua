-- Takes permits from windows of shared limits, and gives some back.

local response = { now = now, limits = {} }

for name, limit in pairs(request.limits) do
  local granted = {}
  for window, change in pairs(limit.windows) do
    local counter = key('permits', limit.windowMs, window, name)
    local used = whole(redis.pcall('GET', counter)) or 0
    local taken = math.max(math.min(change.permits, math.max(change.capacity - used, 0)), -used)
    local ends_in = (window + 1) * limit.windowMs - now
    if ends_in > 0 and now <= limit.lapsesAt then
      redis.call('SET', counter, used + taken, 'PX', ends_in)
      granted[window] = math.max(taken, 0)
    end
  end
  response.limits[name] = { replicas = declarers('limiter ' .. name), granted = granted }
end

return cjson.encode(response)
