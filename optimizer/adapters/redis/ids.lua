-- The remembered ids: a table of small hashes that grows and shrinks one bucket at a time (linear
-- hashing). Redis packs a hash of under 128 entries tightly, and a lookup is always one call.
--
-- The field is the id's digest less its first byte, which the bucket's number holds.
-- The value starts with its expiry, and its length gives its state:
--   SHOWN_BYTES    expiry, arm, the impression's time
--   DONE_BYTES     expiry; both the impression and the click have come
--   otherwise      expiry, the click's time and value, the experiment's token; the click is waiting

local SHOWN_BYTES, DONE_BYTES = 14, 4
local IDS_PER_BUCKET = 40

local shape = call('HMGET', state .. 'table', 'ids', 'buckets', 'half')
local ids = tonumber(shape[1]) or 0
local buckets, half = tonumber(shape[2]) or FEWEST_BUCKETS, tonumber(shape[3]) or FEWEST_BUCKETS
local bucket_format = state .. 'ids:%x'

-- The key and the field for the digest that starts at this position.
local function locate(bytes, at)
  local bucket = uint32(bytes, at) % (2 * half)
  return format(bucket_format, bucket < buckets and bucket or bucket - half), sub(bytes, at + 1, at + 7)
end

-- Moves the entries of one bucket that now belong to another.
local function rehash(from, to)
  local source = format(bucket_format, from)
  local entries, fields, moving = call('HGETALL', source), {}, {}
  for i = 1, #entries, 2 do
    if from > to or (uint32(entries[i], 1) * 256 + to % 256) % (2 * half) == to then
      fields[#fields + 1] = entries[i]
      moving[#moving + 1] = entries[i]
      moving[#moving + 1] = entries[i + 1]
    end
  end
  -- In slices, because unpack fails near 8,000 values.
  for first = 1, #fields, 1000 do
    local last = math.min(first + 999, #fields)
    call('HSET', format(bucket_format, to), unpack(moving, 2 * first - 1, 2 * last))
    call('HDEL', source, unpack(fields, first, last))
  end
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
  call('HSET', state .. 'table', 'ids', ids, 'buckets', buckets, 'half', half)
end
