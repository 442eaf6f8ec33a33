-- Changes which state is live. KEYS[1] is `meta`: it holds the format, the live state's description, and for each
-- state the time until which it may be kept as a draft. Returns 0 if the change cannot be made.

local call, meta, action, name = redis.call, KEYS[1], ARGV[1], ARGV[2]
local format, live = unpack(call('HMGET', meta, 'format', 'live'))

if format == '1' and action == 'claim' then
  -- Workers of format 1 stop when they see another format.
  call('HSET', meta, 'format', FORMAT, 'format1', live or 'none')
  call('HDEL', meta, 'live', 'draft')
  return 1
end
if format and format ~= FORMAT and (format ~= '1' or action == 'promote') then
  return redis.error_reply('FORMAT ' .. format)
end
local is_wanted = (tonumber(call('HGET', meta, 'state:' .. name)) or 0) > 0

if action == 'draft' then
  for _, field in ipairs(call('HKEYS', meta)) do
    if string.match(field, '^state:(.*)%-') == string.match(name, '^(.*)%-') then
      call('HSET', meta, field, 0)
    end
  end
  call('HSETNX', meta, 'format', FORMAT)
  call('HSET', meta, 'state:' .. name, ARGV[3])
elseif action == 'keep' and is_wanted then
  call('HSET', meta, 'state:' .. name, ARGV[3])
elseif action == 'promote' and (is_wanted and (ARGV[4] == 'replace' or not live) or live == ARGV[3]) then
  call('HSET', meta, 'live', ARGV[3], 'state:' .. name, 0)
elseif action == 'retire' and live == ARGV[3] then
  call('HDEL', meta, 'live')
else
  return 0
end

return 1
