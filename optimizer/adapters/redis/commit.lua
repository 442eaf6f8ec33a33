-- Dedupes and joins a batch, appends the outcome to the journals, and moves the offsets.
-- Redis does not roll back a failed script, so every check comes before the first write.

local EVENT_BYTES = 53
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

local function duplicate(rows)
  duplicates = duplicates + 1
  rows[#rows + 1] = NO_FIELDS .. DUPLICATE
end

-- `view` is the impression's arm and time, `click` the click's time and value.
local function join(rows, key, digest, entry, view, click, kind)
  call('HSET', key, digest, sub(entry, 1, DONE_BYTES))
  clicks = clicks + 1
  rows[#rows + 1] = view .. '\0\0' .. click .. ONE .. kind
end

local function learn_impression(rows, events, at)
  local key, digest, entry = bucket_key(events, at + 4), sub(events, at + 4, at + 11), sub(events, at + 12, at + 25)
  if call('HSETNX', key, digest, entry) == 1 then
    ids = ids + 1
  else
    local known = call('HGET', key, digest)
    if #known <= SHOWN_BYTES then
      return duplicate(rows)
    end
    join(rows, key, digest, entry, sub(entry, 5), sub(known, 5, 20), OVERDUE_CLICK)
  end
  impressions = impressions + 1
  rows[#rows + 1] = sub(events, at + 16, at + 52)
end

local function learn_click(rows, events, at, token)
  local key, digest, click = bucket_key(events, at + 4), sub(events, at + 4, at + 11), sub(events, at + 28, at + 43)
  local expiry, known = sub(events, at + 12, at + 15), call('HGET', key, digest)
  if not known then
    call('HSET', key, digest, expiry .. click .. token)
    ids, waiting = ids + 1, waiting + 1
    rows[#rows + 1] = NO_FIELDS .. WAITING
  elseif #known == SHOWN_BYTES then
    join(rows, key, digest, known, sub(known, 5), click, CLICK)
  else
    duplicate(rows)
  end
end

-- An interrupted replay may have sent an impression but not its click. When the file is sent again,
-- the impression must be there for the click to join, however long ago it was counted.
local function await_click_again(events, at)
  local key, digest = bucket_key(events, at + 4), sub(events, at + 4, at + 11)
  local known = call('HGET', key, digest)
  if not known or #known == SHOWN_BYTES then
    ids = ids + call('HSET', key, digest, sub(events, at + 12, at + 25))
  end
end

local function learn(rows, token, source, events)
  local seen_in_file = source ~= '' and state .. 'file:' .. token .. ':' .. source
  local impression, click = byte(IMPRESSION), byte(CLICK)
  make_room(#events / EVENT_BYTES)
  for at = 1, #events, EVENT_BYTES do
    local kind = byte(events, at + 52)
    if seen_in_file and call('SETBIT', seen_in_file, uint32(events, at), 1) == 1 then
      duplicate(rows)
      if kind == impression then
        await_click_again(events, at)
      end
    elseif kind == impression then
      learn_impression(rows, events, at)
    elseif kind == click then
      learn_click(rows, events, at, token)
    else
      rows[#rows + 1] = sub(events, at + 16, at + 52)
    end
  end
end

local clicked, overgrown = {}, {}
local lessons = tonumber(next_argument())
for _ = 1, lessons do
  local token, clicks_before = next_argument(), clicks
  local rows = {next_argument()}
  for _ = 1, tonumber(next_argument()) do
    local source = next_argument()
    learn(rows, token, source, next_argument())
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
