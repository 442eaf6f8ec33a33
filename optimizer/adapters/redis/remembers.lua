-- Whether each digest has an entry.

local digests, found = next_argument(), {}
for at = 1, #digests, ID_BYTES + 1 do
  found[#found + 1] = call('HEXISTS', locate(digests, at))
end

return found
