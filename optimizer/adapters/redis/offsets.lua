-- A shard's learned offsets and its watermarks, at one moment.

return {call('HGETALL', shard .. 'learned'), call('HGETALL', shard .. 'watermarks')}
