-- Gathers what a script adds to the journals, and appends it once for each. An experiment goes by its owner code.

local SMALLEST_COMPACTION = 32768

local journals, written = {}, {}

-- Nil for an experiment that was deleted.
local function journal_of(owner, token)
  if not journals[owner] then
    if token then
      call('HSETNX', shard .. 'owners', owner, token)
    end
    token = token or call('HGET', shard .. 'owners', owner)
    if token then
      journals[owner] = {token = token, frames = '', rows = {}, fates = {}}
      written[#written + 1] = journals[owner]
    end
  end
  return journals[owner]
end

local function note(owner, fate)
  local journal = journal_of(owner)
  if journal then
    journal.fates[#journal.fates + 1] = fate
  end
end

-- Returns the tokens of the journals that gained a click or conversion, and of those that are due for compaction.
local function append_to_journals(stamp)
  local clicked, overgrown = {}, {}
  for _, journal in ipairs(written) do
    local frames = journal.frames .. frame(FRAME_ROWS, concat(journal.rows)) .. frame(FRAME_FATES, concat(journal.fates))
    local length = frames == '' and 0 or call('APPEND', shard .. 'journal:' .. journal.token, frames .. stamp)
    if journal.clicked then
      clicked[#clicked + 1] = journal.token
    end
    -- In proportion to the snapshot, so that rewriting a large one stays a small part of the work.
    if length > SMALLEST_COMPACTION and length > call('STRLEN', shard .. 'snapshot:' .. journal.token) / 2 then
      overgrown[#overgrown + 1] = journal.token
    end
  end
  return clicked, overgrown
end
