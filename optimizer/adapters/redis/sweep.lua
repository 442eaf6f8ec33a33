-- Goes on with a pass over the table of ids, or starts one if that is worth its cost.
-- A pass forgets expired ids, and counts the clicks and conversions that waited in vain. Returns 1 until it is done.

-- A pass starts once one id in this many has expired, or sooner where that keeps within this pace.
local WORTH_A_PASS, IDS_PER_SECOND = 5, 10000

local stamp, limit = next_argument(), next_number()

local now = math.huge
for _ = 1, next_number() do
  now = math.min(now, tonumber(call('HGET', shard .. 'watermarks', next_argument())) or 0)
end

-- The fields of a hash that start with a time before now, and the sum of their values.
local function expired_fields(key)
  local entries, fields, sum = call('HGETALL', key), {}, 0
  for i = 1, #entries, 2 do
    if tonumber(string.match(entries[i], '%d+')) < now then
      fields[#fields + 1], sum = entries[i], sum + tonumber(entries[i + 1])
    end
  end
  return fields, sum
end

local pass = call('HMGET', KEYS[1], 'next', 'swept_at', 'purged', 'purging')
local bucket, purging = tonumber(pass[1]), pass[4]
if not bucket then
  local times, expired = expired_fields(shard .. 'expiries')
  local is_cheap = now - (tonumber(pass[2]) or 0) >= ids / IDS_PER_SECOND
  if not (pass[3] or expired > 0 and (expired * WORTH_A_PASS >= ids or is_cheap)) then
    return 0
  end
  call_with_all('HDEL', shard .. 'expiries', times)
  call_with_all('HDEL', shard .. 'trail', (expired_fields(shard .. 'trail')))
  call('HSET', KEYS[1], 'swept_at', now)
  bucket, purging = 0, pass[3]
  if purging then
    call('HDEL', KEYS[1], 'purged')
    call('HSET', KEYS[1], 'purging', 1)
  end
end

local function is_purged(entry)
  return purging and owner_of(entry) ~= ANYONE and not journal_of(owner_of(entry))
end

-- An id's fields go together, since each is only found or understood through the others. Only a wait ends by itself.
local function sweep(key)
  local entries, alive, doomed, gone = call('HGETALL', key), {}, {}, {}
  for i = 1, #entries, 2 do
    local entry = entries[i + 1]
    -- The note that something waits lasts only as long as what waits.
    if uint32(entry, EXPIRY_AT + 1) < now or is_purged(entry) or byte(entry) == byte(STATE_AWAITED) then
      doomed[#doomed + 1] = i
    else
      alive[sub(entries[i], 1, ID_BYTES)] = true
    end
  end
  for _, i in ipairs(doomed) do
    local field, entry = entries[i], entries[i + 1]
    local is_needed, was_waiting = alive[sub(field, 1, ID_BYTES)], state_of(entry) == STATE_WAITING
    if was_waiting then
      call('HDEL', shard .. 'waiting', field)
      note(owner_of(entry), FATE_ORPHAN)
    end
    if is_needed and #field == ID_BYTES and is_purged(entry) then
      call('HSET', key, field, STATE_AWAITED .. sub(entry, 2, OWNER_AT) .. ANYONE)
    elseif was_waiting or not is_needed or is_purged(entry) then
      gone[#gone + 1] = field
    end
  end
  call_with_all('HDEL', key, gone)
  ids = ids - #gone
end

-- Visiting an empty bucket costs about as much as looking at four ids.
local visits = math.ceil(limit / (ids / buckets + 4))
local last = math.min(bucket + visits, buckets)
for number = bucket, last - 1 do
  sweep(format(bucket_format, number))
end
append_to_journals(stamp)

local is_done = last == buckets or ids == 0
if is_done then
  call('HDEL', KEYS[1], 'next', 'purging')
  -- Only now: merging during a pass could move ids into buckets that it has already visited.
  give_back_room(ids == 0 and 20 * visits or 4 * visits)
else
  call('HSET', KEYS[1], 'next', last)
end
save_table()
return is_done and 0 or 1
