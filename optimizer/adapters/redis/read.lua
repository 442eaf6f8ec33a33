-- For each token and bookmark: the journal's new frames, or the snapshot and the whole journal where the bookmark
-- no longer holds (after a compaction, a rebuild, or a Redis that lost data).

local wanted, tails = next_argument(), {}
local BOOKMARK_BYTES = 4 + STAMP_BYTES

for at = 1, #wanted, TOKEN_BYTES + BOOKMARK_BYTES do
  local token = sub(wanted, at, at + TOKEN_BYTES - 1)
  local bookmark = sub(wanted, at + TOKEN_BYTES, at + TOKEN_BYTES + BOOKMARK_BYTES - 1)
  local journal = shard .. 'journal:' .. token
  local read, length = uint32(bookmark, 1), call('STRLEN', journal)
  if holds_bookmark(journal, bookmark) then
    if length > read then
      tails[#tails + 1] = {token, length, call('GETRANGE', journal, read, -1)}
    end
  elseif read + length > 0 then
    tails[#tails + 1] = {token, length, call('GET', journal) or '', call('GET', shard .. 'snapshot:' .. token) or ''}
  end
end

return tails
