-- This part takes over a ref that ptb 0.1.0 or 0.2.0 stored. Both kept the id and the commit of the highest valid
-- pipeline, which this version clears. So a ref is upgraded once, by its next event.
--
-- Version 0.1.0 wrote only the fields h, p and j, and took the highest id for the latest push. It may also have
-- written to a ref after 0.2.0 did. A missing record starts with its first values, so all that is left to do is to
-- read the newest pipelines, and to work out their order.

---@return boolean upgraded if so, the caller must reorder the pipelines
local function upgrade()
  if ref.highest == 0 then return false end
  local ids = {}
  each_field(function(letter, id)
    if letter == 'p' then ids[#ids + 1] = id end
  end)
  table.sort(ids)
  for i = math.max(1, #ids - RECENT + 1), #ids do
    pipeline(ids[i])
  end
  pipeline(ref.highest) -- it isn't among the newest if they are all invalid
  ref.highest, ref.highest_sha = 0, ''
  return true
end

