-- The remembered ids: a table of small hashes that grows and shrinks one bucket at a time (linear hashing).
-- Redis packs a hash of under 128 short entries tightly, and a lookup is always one call.
--
-- `id` is an id's digest less its first byte, which the bucket's number holds. All of an id's fields share a bucket:
--   id                its first view, or a note that something waits for one
--   id, owner         its view in a further experiment
--   id, owner, key    a click or conversion
-- Every value starts with a HEADER.

local ID_BYTES, IDS_PER_BUCKET = 7, 40

local shape = call('HMGET', KEYS[1], 'ids', 'buckets', 'half')
local ids = tonumber(shape[1])
local buckets, half = tonumber(shape[2]) or FEWEST_BUCKETS, tonumber(shape[3]) or FEWEST_BUCKETS
local bucket_format = shard .. 'ids:%x'

-- The key and the `id` for the digest that starts at this position.
local function locate(bytes, at)
  local a, b, c, d = byte(bytes, at, at + 3)
  local bucket = (a + b * 256 + c * 65536 + d * 16777216) % (2 * half)
  return format(bucket_format, bucket < buckets and bucket or bucket - half), sub(bytes, at + 1, at + ID_BYTES)
end

local function state_of(entry)
  return sub(entry, 1, 1)
end

local function owner_of(entry)
  return sub(entry, OWNER_AT + 1, HEADER_BYTES)
end

-- Moves the entries of one bucket that now belong to another.
local function rehash(from, to)
  local source = format(bucket_format, from)
  local entries, fields, moving, count = call('HGETALL', source), {}, {}, 0
  for i = 1, #entries, 2 do
    local a, b, c = byte(entries[i], 1, 3)
    if from > to or (to % 256 + a * 256 + b * 65536 + c * 16777216) % (2 * half) == to then
      count = count + 1
      fields[count], moving[2 * count - 1], moving[2 * count] = entries[i], entries[i], entries[i + 1]
    end
  end
  call_with_all('HSET', format(bucket_format, to), moving)
  call_with_all('HDEL', source, fields)
end

local function make_room(more)
  while ids + more > buckets * IDS_PER_BUCKET do
    rehash(buckets - half, buckets)
    buckets = buckets + 1
    if buckets == 2 * half then
      half = buckets
    end
  end
end

local function give_back_room(most)
  for _ = 1, most do
    if buckets <= FEWEST_BUCKETS or ids > buckets * IDS_PER_BUCKET * 0.7 then
      return
    end
    if buckets == half then
      half = half / 2
    end
    buckets = buckets - 1
    rehash(buckets, buckets - half)
  end
end

local function save_table()
  call('HSET', KEYS[1], 'ids', ids, 'buckets', buckets, 'half', half)
end
