-- For each token and bookmark: the journal's new rows, or the snapshot and the whole journal where
-- the bookmark no longer holds (after a compaction, a rebuild, or a Redis that lost data).

local bookmarks, tails = next_argument(), {}
local BOOKMARK_BYTES = 57

for at = 1, #bookmarks, BOOKMARK_BYTES do
  local token, length, stamp = sub(bookmarks, at, at + 15), uint32(bookmarks, at + 16), sub(bookmarks, at + 20, at + 56)
  local journal = state .. 'journal:' .. token
  local now_length = call('STRLEN', journal)
  if holds_bookmark(journal, length, stamp) then
    if now_length > length then
      tails[#tails + 1] = {token, now_length, call('GETRANGE', journal, length, -1)}
    end
  elseif length + now_length > 0 then
    tails[#tails + 1] = {token, now_length, call('GET', journal) or '', call('GET', state .. 'snapshot:' .. token) or ''}
  end
end

return tails
