-- DeliveryStore.claim. Each user has one string of views, laid out as VIEW in stream/delivery.py.
local claims, VIEW_SIZE, since, keep_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]

local function time_of(view)
  local a, b, c, d, e, f = view:byte(3, 8)
  return ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
end
local function ad_of(view) return view:sub(9, 12) end
local function request_of(view) return view:sub(13, 20) end
local function starts_sticky(view) return view:byte(22) == 1 end

-- The stored views that the claim lacks, and whether they refute it.
local function compare(stored, claimed, limit)
  local known, requests, counts, unseen = {}, {}, {}, {}
  for start = 1, #claimed, VIEW_SIZE do
    local view = claimed:sub(start, start + VIEW_SIZE - 1)
    known[view], requests[request_of(view)] = true, true
  end
  for start = 1, #stored, VIEW_SIZE do
    local view = stored:sub(start, start + VIEW_SIZE - 1)
    if time_of(view) > since then
      local ad = ad_of(view)
      counts[ad] = (counts[ad] or 0) + 1
      if not known[view] then unseen[#unseen + 1] = view end
    end
  end
  for _, view in ipairs(unseen) do
    if starts_sticky(view) or requests[request_of(view)] or counts[ad_of(view)] >= limit then
      return table.concat(unseen), true
    end
  end
  return table.concat(unseen), false
end

local found, position = {}, 1
while position <= #claims do
  local user, limit, size, first = claims:match('^(%x+) (%d+) (%d+) ()', position)
  position = first + size
  local key, claimed = KEYS[1] .. ':' .. user, claims:sub(first, position - 1)
  local stored, unseen, refuted = redis.call('GET', key) or '', '', false
  -- Most often the claim only extends what is stored.
  if claimed:sub(1, #stored) ~= stored then unseen, refuted = compare(stored, claimed, tonumber(limit)) end
  if unseen ~= '' then found[#found + 1] = { user, unseen, refuted and 1 or 0 } end
  if not refuted and claimed ~= stored and claimed ~= '' then
    redis.call('SET', key, claimed .. unseen, 'PX', keep_ms)
  end
end
return found
