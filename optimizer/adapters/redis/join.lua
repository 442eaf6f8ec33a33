-- Drops copies, and joins each click and conversion to its view, whichever comes first.

local counted = {impression = 0, click = 0, conversion = 0, duplicate = 0, waiting = 0}

local function whole_view(entry)
  return sub(entry, HEADER_BYTES + 1) .. string.rep('\0', HEADER_BYTES + VIEW_BYTES - #entry)
end

local function add_row(journal, row)
  journal.rows[#journal.rows + 1] = row
end

local function drop_duplicate(owner, fate)
  counted.duplicate = counted.duplicate + 1
  note(owner, fate)
end

-- A view from format 1 has no owner, but its digest is its experiment's alone.
local function is_view_of(entry, owner)
  return state_of(entry) ~= STATE_AWAITED and (owner_of(entry) == owner or owner_of(entry) == ANYONE)
end

-- The fields of an id that have this many bytes.
local function fields_of(key, id, length)
  local found = {}
  for _, field in ipairs(call('HKEYS', key)) do
    if #field == length and sub(field, 1, ID_BYTES) == id then
      found[#found + 1] = field
    end
  end
  return found
end

-- `first` is the id's first entry. An outcome that names no experiment takes the first view that is still counted.
local function find_view(key, id, owner, first)
  if owner ~= ANYONE then
    return is_view_of(first, owner) and first or call('HGET', key, id .. owner)
  end
  if state_of(first) ~= STATE_AWAITED and journal_of(owner_of(first)) then
    return first
  end
  for _, field in ipairs(fields_of(key, id, ID_BYTES + #ANYONE)) do
    if journal_of(sub(field, ID_BYTES + 1)) then
      return call('HGET', key, field)
    end
  end
end

local function outcome_field(id, owner, outcome)
  return id .. owner .. sub(outcome, KEY_AT + 1, AMOUNTS_AT)
end

-- Remembers an outcome with its value. If it was known, returns what becomes of this copy.
local function remember_outcome(key, field, state, outcome)
  local value = sub(outcome, MICROS_AT + 1, MICROS_AT + #NO_VALUE)
  if call('HSETNX', key, field, state .. sub(outcome, ENTRY_AT + 2, KEY_AT) .. value) == 1 then
    ids = ids + 1
    return nil
  end
  local known = sub(call('HGET', key, field), HEADER_BYTES + 1)
  return (value == known or value == NO_VALUE or known == UNKNOWN_VALUE) and FATE_DUPLICATE or FATE_CONFLICTING
end

local function join(key, id, owner, outcome, view)
  owner = owner == ANYONE and owner_of(view) or owner
  local fate = remember_outcome(key, outcome_field(id, owner, outcome), STATE_JOINED, outcome)
    -- A restore remembers an outcome as it came, which may be with no experiment.
    or state_of(call('HGET', key, outcome_field(id, ANYONE, outcome)) or '') == STATE_JOINED and FATE_DUPLICATE
  if fate then
    return drop_duplicate(owner, fate)
  end
  local journal = journal_of(owner)
  local kind = sub(outcome, AMOUNTS_AT + 1, AMOUNTS_AT + 1) == KIND_CLICK and 'click' or 'conversion'
  add_row(journal, sub(outcome, AMOUNTS_AT + 1) .. whole_view(view))
  counted[kind], journal.clicked = counted[kind] + 1, true
end

local function wait(key, id, owner, outcome, first)
  local field = outcome_field(id, owner, outcome)
  local fate = remember_outcome(key, field, STATE_WAITING, outcome)
  if fate then
    return drop_duplicate(owner, fate)
  end
  -- The id's first entry says that something waits, so that other impressions need not look.
  if not first then
    ids = ids + call('HSET', key, id, STATE_AWAITED .. sub(outcome, ENTRY_AT + 2, ENTRY_AT + OWNER_AT) .. ANYONE)
  elseif state_of(first) == STATE_VIEW then
    call('HSET', key, id, STATE_AWAITED_VIEW .. sub(first, 2))
  end
  call('HSET', shard .. 'waiting', field, outcome)
  counted.waiting = counted.waiting + 1
  note(owner, FATE_WAITING)
end

local function learn_outcome(outcome, owner, mode)
  local key, id = locate(outcome, 1)
  if mode == MODE_REMEMBER then
    return remember_outcome(key, outcome_field(id, owner, outcome), STATE_JOINED, outcome)
  end
  local first = call('HGET', key, id)
  local view = first and find_view(key, id, owner, first)
  if view then
    return join(key, id, owner, outcome, view)
  end
  wait(key, id, owner, outcome, first)
end

local function release_waiting(key, id, view)
  for _, field in ipairs(fields_of(key, id, ID_BYTES + #ANYONE + AMOUNTS_AT - KEY_AT)) do
    local owner = sub(field, ID_BYTES + 1, ID_BYTES + #ANYONE)
    local outcome = (owner == ANYONE or owner == owner_of(view)) and call('HGET', shard .. 'waiting', field)
    if outcome then
      call('HDEL', shard .. 'waiting', field)
      ids = ids - call('HDEL', key, field)
      note(owner, FATE_RELEASED)
      join(key, id, owner, outcome, view)
    end
  end
end

-- For an id that already has an entry. Returns whether the view is new all the same.
local function remember_view(key, id, view, mode)
  local first, owner = call('HGET', key, id), owner_of(view)
  if is_view_of(first, owner) or call('HEXISTS', key, id .. owner) == 1 then
    return false
  end
  if state_of(first) == STATE_AWAITED then
    call('HSET', key, id, STATE_AWAITED_VIEW .. sub(view, 2))
  else
    ids = ids + call('HSET', key, id .. owner, view)
  end
  if state_of(first) ~= STATE_VIEW and mode == MODE_COUNT then
    release_waiting(key, id, view)
  end
  return true
end

-- The worker has summed them all as new, so only the copies need a row.
local function learn_impressions(journal, impressions, width, marks, mode)
  local added, copies = 0, 0
  for at = 1, #impressions, width do
    local key, id = locate(impressions, at)
    local view = sub(impressions, at + ENTRY_AT, at + width - 1)
    local is_new = call('HSETNX', key, id, view) == 1
    if is_new then
      added = added + 1
    else
      is_new = remember_view(key, id, view, mode)
    end
    -- A file's view is remembered even if it was counted long ago, since its click may not have been sent then.
    if (marks ~= '' and was_marked(journal.token, marks, (at - 1) / width)) or not is_new then
      copies = copies + 1
      add_row(journal, KIND_COPY .. sub(impressions, at, at + ENTRY_AT - 1) .. REST_OF_COPY .. whole_view(view))
    end
  end
  ids, counted.duplicate = ids + added, counted.duplicate + copies
  counted.impression = counted.impression + #impressions / width - copies
end
