-- Makes a draft the live state.

call('HSET', root .. 'meta', 'live', generation)
call('HDEL', root .. 'meta', 'draft')
return 1
