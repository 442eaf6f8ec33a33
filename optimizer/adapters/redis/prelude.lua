-- Starts every script of a shard. KEYS[1] is the shard's `table`, and its other keys have the same prefix.
-- A script returns nil if the shard does not exist.
-- Names in capitals come from scripts.py. Those that end in _AT are offsets from zero.

local call, sub, byte, format, concat = redis.call, string.sub, string.byte, string.format, table.concat

if call('EXISTS', KEYS[1]) == 0 then
  return false
end
local shard = sub(KEYS[1], 1, -#'table' - 1)

local taken = 0
local function next_argument()
  taken = taken + 1
  return ARGV[taken]
end

local function next_number()
  return tonumber(next_argument())
end

local function uint32(bytes, at)
  local a, b, c, d = byte(bytes, at, at + 3)
  return a + b * 256 + c * 65536 + d * 16777216
end

local function uint32_bytes(number)
  local floor = math.floor
  return string.char(number % 256, floor(number / 256) % 256, floor(number / 65536) % 256, floor(number / 16777216))
end

local function frame(kind, body)
  return body == '' and '' or kind .. uint32_bytes(#body) .. body
end

-- A bookmark is a length of the journal, and the stamp that ended there.
local function holds_bookmark(journal, bookmark)
  local length = uint32(bookmark, 1)
  return length > 0 and call('GETRANGE', journal, length - STAMP_BYTES, length - 1) == sub(bookmark, 5)
end

-- In slices, because unpack fails near 8,000 values.
local function call_with_all(command, key, values)
  for first = 1, #values, 2000 do
    call(command, key, unpack(values, first, math.min(first + 1999, #values)))
  end
end
