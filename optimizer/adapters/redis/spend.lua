-- DeliveryStore.spend. One hash holds each ad's total, and its total at the last mark.
-- If the script runs twice the total is too high, which is the safe side, until the excess is written off.
local now, lapse_ms, write_off, keep_ms = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3] == '1', ARGV[4]
local marked_at = tonumber(redis.call('HGET', KEYS[1], 'marked_at')) or 0
local marking = write_off and now - marked_at >= lapse_ms

local totals = {}
for first = 5, #ARGV, 4 do
  local ad, decided, counted = ARGV[first], tonumber(ARGV[first + 1]), tonumber(ARGV[first + 2])
  local stored = redis.call('HMGET', KEYS[1], ad, ad .. ':mark')
  local total = math.max(tonumber(stored[1] or ARGV[first + 3]) + decided, counted)
  if marking then
    -- Whatever was decided before the last mark, and is still not counted, was never shown.
    total = math.max(total - math.max((tonumber(stored[2]) or 0) - counted, 0), counted)
    redis.call('HSET', KEYS[1], ad .. ':mark', string.format('%.0f', total))
  end
  redis.call('HSET', KEYS[1], ad, string.format('%.0f', total))
  totals[#totals + 1] = total
end
if marking then redis.call('HSET', KEYS[1], 'marked_at', ARGV[1]) end
redis.call('PEXPIRE', KEYS[1], keep_ms)
return totals
