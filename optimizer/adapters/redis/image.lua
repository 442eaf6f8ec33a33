-- All of a shard but its ids, for a checkpoint.

local experiments = {}
for i, token in ipairs(call('HVALS', shard .. 'owners')) do
  local snapshot, journal = call('GET', shard .. 'snapshot:' .. token), call('GET', shard .. 'journal:' .. token)
  experiments[i] = {token, snapshot or '', journal or '', call('HGETALL', shard .. 'marks:' .. token)}
end

return {
  call('HGETALL', shard .. 'learned'),
  call('HGETALL', shard .. 'watermarks'),
  call('HGETALL', shard .. 'trail'),
  concat(call('HVALS', shard .. 'waiting')),
  experiments,
}
