-- Dedupes and joins one shard's part of a batch, appends the outcome to the journals, and moves the offsets.
-- Redis does not roll back a failed script, so every check comes before the first write.

local stamp, mode = next_argument(), next_argument()

local updates = {}
for i = 1, next_number() do
  local update = {}
  for _, name in ipairs({'partition', 'before', 'after', 'watermark'}) do
    update[name] = next_argument()
  end
  if call('HGET', shard .. 'learned', update.partition) ~= update.before then
    return false
  end
  updates[i] = update
end

for _ = 1, next_number() do
  local expiry = next_argument()
  call('HINCRBY', shard .. 'expiries', expiry, next_argument())
end

for _ = 1, next_number() do
  local expiry_and_partition = next_argument()
  call('HSETNX', shard .. 'trail', expiry_and_partition, next_argument())
end

-- Calls `learn` for each event of this size, unless its file has brought it before.
local function each_unmarked(owner, size, learn)
  local events, marks = next_argument(), next_argument()
  for index = 0, #events / size - 1 do
    if marks ~= '' and was_marked(journals[owner].token, marks, index) then
      drop_duplicate(owner, FATE_DUPLICATE)
    else
      learn(sub(events, index * size + 1, (index + 1) * size))
    end
  end
end

local experiments = next_number()
for _ = 1, experiments do
  local token, owner = next_argument(), uint32_bytes(next_number())
  local journal = journal_of(owner, token)
  journal.frames = journal.frames .. next_argument()
  local impressions, width = next_argument(), next_number()
  make_room(#impressions / width)
  learn_impressions(journal, impressions, width, next_argument(), mode)
  each_unmarked(owner, OUTCOME_BYTES, function(outcome) learn_outcome(outcome, owner, mode) end)
  each_unmarked(owner, ROW_BYTES, function(row) add_row(journal, row) end)
end

local clicked, overgrown = {}, {}
if experiments > 0 then
  save_table()
end
if mode == MODE_COUNT then
  save_marks()
  clicked, overgrown = append_to_journals(stamp)
end

for _, update in ipairs(updates) do
  if update.after ~= update.before then
    call('HSET', shard .. 'learned', update.partition, update.after)
  end
  if update.watermark ~= '0' then
    call('HSET', shard .. 'watermarks', update.partition, update.watermark)
  end
end

return {clicked, overgrown, counted.impression, counted.click, counted.conversion, counted.duplicate, counted.waiting}
