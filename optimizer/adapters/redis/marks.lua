-- A bit for each record of a replayed file, in small pages, so that memory follows the records and not their numbers.

local pages = {}

-- Sets the mark of the event with this index. Returns whether it was set before.
local function was_marked(token, marks, index)
  local at = index * MARK_BYTES
  local source = sub(marks, at + 1, at + SEQ_AT)
  if source == '' or source == NO_SOURCE then
    return false
  end
  local seq = uint32(marks, at + SEQ_AT + 1)
  local name = token .. source .. uint32_bytes(math.floor(seq / MARKS_PER_PAGE))
  local page = pages[name] or call('HGET', shard .. 'marks:' .. token, sub(name, #token + 1)) or ''
  local place, bit = math.floor(seq % MARKS_PER_PAGE / 8) + 1, 2 ^ (7 - seq % 8)
  local bits = byte(page, place) or 0
  local marked = bits % (2 * bit) >= bit
  if not marked then
    page = sub(page, 1, place - 1) .. string.rep('\0', place - 1 - #page) .. string.char(bits + bit) .. sub(page, place + 1)
  end
  pages[name] = page
  return marked
end

local function save_marks()
  for name, page in pairs(pages) do
    call('HSET', shard .. 'marks:' .. sub(name, 1, TOKEN_BYTES), sub(name, TOKEN_BYTES + 1), page)
  end
end
