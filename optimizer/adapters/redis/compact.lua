-- Replaces a journal's rows up to a bookmark with a snapshot that includes them.

local token, length, stamp, snapshot = next_argument(), tonumber(next_argument()), next_argument(), next_argument()
local journal = state .. 'journal:' .. token

if not holds_bookmark(journal, length, stamp) then
  return false
end
call('SET', state .. 'snapshot:' .. token, snapshot)
call('SET', journal, call('GETRANGE', journal, length - #stamp, -1))
return 1
