-- Sets each given learned offset that is not yet set, or drops it for an empty one.

for _ = 1, #ARGV / 2 do
  local partition, offset = next_argument(), next_argument()
  if offset == '' then
    call('HDEL', shard .. 'learned', partition)
    call('HDEL', shard .. 'watermarks', partition)
  else
    call('HSETNX', shard .. 'learned', partition, offset)
  end
end

return 1
