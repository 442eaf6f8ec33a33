-- Forgets expired ids in the buckets that are due, and counts clicks that waited in vain.
-- Returns 1 if more buckets are due.

local stamp, period, limit = next_argument(), tonumber(next_argument()), tonumber(next_argument())

local slowest = math.huge
for _ = 1, tonumber(next_argument()) do
  slowest = math.min(slowest, tonumber(call('HGET', state .. 'clocks', next_argument())) or 0)
end

local place = call('HMGET', state .. 'table', 'next', 'swept_to')
local bucket, swept_to = tonumber(place[1]) or 0, math.max(tonumber(place[2]) or 0, slowest - period)
local due = math.floor((slowest - swept_to) / period * buckets + 1e-3)
-- Visiting an empty bucket costs about as much as looking at four ids.
local most = math.ceil(limit / (ids / buckets + 4))
local visits = math.min(due, most)
if slowest == 0 or visits <= 0 then
  return 0
end

local orphans = {}
for _ = 1, visits do
  bucket = (bucket + 1) % buckets
  local key = format(bucket_format, bucket)
  local entries, expired = call('HGETALL', key), {}
  for i = 1, #entries, 2 do
    local entry = entries[i + 1]
    if uint32(entry, 1) < slowest and #expired < 1000 then
      expired[#expired + 1] = entries[i]
      if #entry > SHOWN_BYTES then
        local token = sub(entry, 21)
        orphans[token] = (orphans[token] or 0) + 1
      end
    end
  end
  if #expired > 0 then
    ids = ids - call('HDEL', key, unpack(expired))
  end
end

for token, count in pairs(orphans) do
  call('APPEND', state .. 'journal:' .. token, string.rep(string.rep('\0', 36) .. ORPHAN, count) .. stamp)
end
call('HSET', state .. 'table', 'next', bucket, 'swept_to', format('%.6f', swept_to + visits / buckets * period))
-- Merging in the middle of a long pass could move ids into buckets that it has already visited.
if visits == due then
  give_back_room(most)
end
save_table()
return visits < due and 1 or 0
