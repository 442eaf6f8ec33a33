-- Dedupes and joins a batch, appends the outcome to the journals, and moves the offsets.
-- Redis does not roll back a failed script, so every check comes before the first write.

-- From an event's start: 0 seq, 4 digest, 12 expiry, 16 arm, 20 shown, 28 clicked, 36 value, 44 count, 52 kind.
local EVENT_BYTES, ROW_BYTES = 53, 37
local ONE = '\1\0\0\0\0\0\0\0'
local NO_FIELDS = string.rep('\0', 36)
local SMALLEST_COMPACTION = 32768

local stamp = next_argument()

local moves = {}
for i = 1, tonumber(next_argument()) do
  local move = {}
  for _, name in ipairs({'partition', 'learned', 'answered', 'to_learned', 'to_answered', 'clock', 'decisions'}) do
    move[name] = next_argument()
  end
  if call('HGET', state .. 'learned', move.partition) ~= move.learned then
    return false
  end
  if move.answered ~= '' and call('HGET', root .. 'answered', move.partition) ~= move.answered then
    return false
  end
  moves[i] = move
end

local impressions, clicks, duplicates, waiting = 0, 0, 0, 0

-- Each of these returns the journal rows that take the place of the event's own, or nothing to keep that.

local function duplicate()
  duplicates = duplicates + 1
  return NO_FIELDS .. DUPLICATE
end

-- `entry` holds the impression's arm and time, and `click` the click's time and value.
local function join(key, digest, entry, click, kind)
  call('HSET', key, digest, sub(entry, 1, DONE_BYTES))
  clicks = clicks + 1
  return sub(entry, DONE_BYTES + 1) .. '\0\0' .. click .. ONE .. kind
end

local function learn_impression(events, at)
  local entry, key, digest = sub(events, at + 12, at + 25), locate(events, at + 4)
  if call('HSETNX', key, digest, entry) == 1 then
    ids, impressions = ids + 1, impressions + 1
    return nil
  end
  local known = call('HGET', key, digest)
  if #known <= SHOWN_BYTES then
    return duplicate()
  end
  impressions = impressions + 1
  return sub(events, at + 16, at + 52) .. join(key, digest, entry, sub(known, 5, 20), OVERDUE_CLICK)
end

local function learn_click(events, at, token)
  local click, key, digest = sub(events, at + 28, at + 43), locate(events, at + 4)
  local known = call('HGET', key, digest)
  if not known then
    call('HSET', key, digest, sub(events, at + 12, at + 15) .. click .. token)
    ids, waiting = ids + 1, waiting + 1
    return NO_FIELDS .. WAITING
  end
  return #known == SHOWN_BYTES and join(key, digest, known, click, CLICK) or duplicate()
end

-- An interrupted replay may have sent an impression but not its click. When the file is sent again,
-- the impression must be there for the click to join, however long ago it was counted.
local function resent_impression(events, at)
  local key, digest = locate(events, at + 4)
  local known = call('HGET', key, digest)
  if not known or #known == SHOWN_BYTES then
    ids = ids + call('HSET', key, digest, sub(events, at + 12, at + 25))
  end
  return duplicate()
end

-- `own_rows` holds the events' rows end to end. Most are kept, and are copied a stretch at a time.
local function learn(rows, token, source, events, own_rows)
  local seen_in_file = source ~= '' and state .. 'file:' .. token .. ':' .. source
  local impression, click, copied = byte(IMPRESSION), byte(CLICK), 0
  make_room(#events / EVENT_BYTES)
  for index = 0, #events / EVENT_BYTES - 1 do
    local at = index * EVENT_BYTES + 1
    local kind, instead = byte(events, at + 52), nil
    if seen_in_file and call('SETBIT', seen_in_file, uint32(events, at), 1) == 1 then
      instead = kind == impression and resent_impression(events, at) or duplicate()
    elseif kind == impression then
      instead = learn_impression(events, at)
    elseif kind == click then
      instead = learn_click(events, at, token)
    end
    if instead then
      rows[#rows + 1] = sub(own_rows, copied * ROW_BYTES + 1, index * ROW_BYTES) .. instead
      copied = index + 1
    end
  end
  rows[#rows + 1] = sub(own_rows, copied * ROW_BYTES + 1)
end

local clicked, overgrown = {}, {}
local lessons = tonumber(next_argument())
for _ = 1, lessons do
  local token, clicks_before = next_argument(), clicks
  local rows = {next_argument()}
  for _ = 1, tonumber(next_argument()) do
    local source = next_argument()
    local events = next_argument()
    learn(rows, token, source, events, next_argument())
  end
  rows[#rows + 1] = stamp
  local length = call('APPEND', state .. 'journal:' .. token, table.concat(rows))
  if clicks > clicks_before then
    clicked[#clicked + 1] = token
  end
  -- In proportion to the snapshot, so that rewriting a large one stays a small part of the work.
  if length > SMALLEST_COMPACTION and length > call('STRLEN', state .. 'snapshot:' .. token) / 4 then
    overgrown[#overgrown + 1] = token
  end
end
if lessons > 0 then
  save_table()
end

for _, move in ipairs(moves) do
  call('HSET', state .. 'learned', move.partition, move.to_learned)
  if move.clock ~= '0' then
    call('HSET', state .. 'clocks', move.partition, move.clock)
  end
  if move.to_answered ~= move.answered then
    call('HSET', root .. 'answered', move.partition, move.to_answered)
    call('HSET', root .. 'decisions', move.partition, move.decisions)
  end
end

return {impressions, clicks, duplicates, waiting, clicked, overgrown}
