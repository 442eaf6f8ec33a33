-- Replaces a journal's frames up to a bookmark with a snapshot that includes them.

local token, bookmark, snapshot = next_argument(), next_argument(), next_argument()
local journal = shard .. 'journal:' .. token

if not holds_bookmark(journal, bookmark) then
  return 0
end
call('SET', shard .. 'snapshot:' .. token, snapshot)
call('SET', journal, call('GETRANGE', journal, uint32(bookmark, 1) - STAMP_BYTES, -1))
return 1
