-- Starts every script. ARGV[1] is the namespace's key prefix, and ARGV[2] names a draft, or is
-- empty for the live state. Scripts return nil if that state does not exist.
-- Byte positions follow optimizer/model/journal.py.

local call, sub, byte, format = redis.call, string.sub, string.byte, string.format

local root = ARGV[1]
local meta = call('HMGET', root .. 'meta', 'format', 'live', 'draft')
if meta[1] and meta[1] ~= FORMAT then
  return redis.error_reply('FORMAT ' .. meta[1])
end
local generation = meta[2]
if ARGV[2] ~= '' then
  generation = meta[3] == ARGV[2] and ARGV[2]
end
if not generation then
  return false
end
local state = root .. generation .. ':'

local taken = 2
local function next_argument()
  taken = taken + 1
  return ARGV[taken]
end

local function uint32(bytes, at)
  local a, b, c, d = byte(bytes, at, at + 3)
  return a + b * 256 + c * 65536 + d * 16777216
end

local function holds_bookmark(journal, length, stamp)
  return length > 0 and call('GETRANGE', journal, length - #stamp, length - 1) == stamp
end
