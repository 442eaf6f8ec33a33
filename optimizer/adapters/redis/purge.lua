-- Deletes the counts of these experiments, and has the next sweep forget their ids.

for _ = 1, #ARGV / 2 do
  local token, owner = next_argument(), uint32_bytes(next_number())
  if call('HGET', shard .. 'owners', owner) == token then
    call('HDEL', shard .. 'owners', owner)
    call('UNLINK', shard .. 'journal:' .. token, shard .. 'snapshot:' .. token, shard .. 'marks:' .. token)
    call('HSET', KEYS[1], 'purged', 1)
  end
end

return 1
