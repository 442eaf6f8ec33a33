-- Moves the answered offsets and stores the decisions, unless another worker has moved any of them.
-- KEYS[1] holds the offsets. ARGV is the key of the decisions, then each partition's name, offsets and decisions.

for at = 2, #ARGV, 4 do
  if (redis.call('HGET', KEYS[1], ARGV[at]) or '-1') ~= ARGV[at + 1] then
    return false
  end
end
for at = 2, #ARGV, 4 do
  if ARGV[at + 2] ~= ARGV[at + 1] then
    redis.call('HSET', KEYS[1], ARGV[at], ARGV[at + 2])
    redis.call('HSET', ARGV[1], ARGV[at], ARGV[at + 3])
  end
end

return 1
