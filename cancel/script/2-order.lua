-- This part works out which pipeline has replaced which.
--
-- GitLab creates pipelines in the background, so their ids may be out of order. But each push names the commit that
-- it replaced. So a push is an arrow from one commit to another, and a pipeline is replaced by one that its arrows
-- lead to. Arrows may be missing, and a force-push back to an earlier commit makes them run in a circle.

local RECENT = 32 -- how many pipelines take part; an older one keeps its last verdict
local LATE = 60 -- by how many seconds a push's pipeline may be created after that of a later push

---@type integer[]?
local recent_ids

---@return integer[] ids in rising order
local function recent()
  recent_ids = recent_ids or stored[3] and cmsgpack.unpack(stored[3]) or {}
  return recent_ids
end

-- The commit that was pushed. Merged results run on a merge of it.
---@param p Pipeline
---@return string
local function commit(p)
  return p.source ~= '' and p.source or p.sha
end

---@param p Pipeline
---@return boolean
local function names_its_base(p)
  return p.before:find('[^0]') ~= nil
end

---@class Arrows
---@field from table<string, string[]> the commits that were pushed over each commit
---@field surplus table<string, integer> how many more pushes arrived at each commit than left it

---@param list Pipeline[] by rising id
---@return Arrows
local function arrows_of(list)
  local arrows, previous = { from = {}, surplus = {} }, nil
  for _, p in ipairs(list) do
    local base = names_its_base(p) and p.before
    -- A merge request's pipeline names no base, and ptb 0.1.0 stored none. Such a pipeline follows the one with the next lower id.
    -- A new branch's first push comes before all that name a base, whatever its id.
    if not base and previous and (p.before == '' or not names_its_base(previous)) then base = commit(previous) end
    if names_its_base(p) or not p.void then
      arrows.surplus[commit(p)] = (arrows.surplus[commit(p)] or 0) + 1
      if base then
        arrows.surplus[base] = (arrows.surplus[base] or 0) - 1
        arrows.from[base] = arrows.from[base] or {}
        table.insert(arrows.from[base], commit(p))
      end
      previous = p
    end
  end
  return arrows
end

---@param arrows Arrows
---@param start string
---@param found table<string, boolean>
---@return table<string, boolean> found the commits that the arrows lead to
local function reachable(arrows, start, found)
  for _, following in ipairs(arrows.from[start] or {}) do
    if not found[following] then
      found[following] = true
      reachable(arrows, following, found)
    end
  end
  return found
end

---@param list Pipeline[] by rising id
local function order_by_pushes(list)
  local arrows, reach = arrows_of(list), {}
  for _, p in ipairs(list) do
    reach[p] = reachable(arrows, commit(p), {})
  end
  -- If more pushes arrived at a commit than left it, the ref may still be there.
  ---@param p Pipeline
  ---@return boolean
  local function may_be_head(p) return (arrows.surplus[commit(p)] or 0) > 0 end

  for _, p in ipairs(list) do
    local best
    for _, other in ipairs(may_be_head(p) and {} or list) do
      local follows = not other.void and reach[p][commit(other)] and (may_be_head(other) or not reach[other][commit(p)])
      -- If the other is much older, the ref has more likely returned to this commit, by pushes that ptb has missed.
      if follows and other.created >= p.created - LATE and (not best or may_be_head(other) or not may_be_head(best)) then
        best = other
      end
    end
    p.replaced_by = best and best.id or 0
  end
end

-- Sets each recent pipeline's replaced_by, and the ref's latest.
---@param newcomers Pipeline[]
local function reorder(newcomers)
  local members, list = {}, {}
  for _, id in ipairs(recent()) do
    members[id] = pipeline(id)
  end
  for _, p in ipairs(newcomers) do
    members[p.id] = p
  end
  for _, p in pairs(members) do
    list[#list + 1] = p
  end
  table.sort(list, function(a, b) return a.id < b.id end)

  local head = pipeline(ref.on_head)
  if head and not head.void then
    for _, p in ipairs(list) do
      p.replaced_by = commit(p) == commit(head) and 0 or head.id
    end
  else
    order_by_pushes(list)
  end

  ref.latest, recent_ids = 0, {}
  for i, p in ipairs(list) do
    if not p.void and p.replaced_by == 0 then ref.latest = p.id end
    if i > #list - RECENT then recent_ids[#recent_ids + 1] = p.id end
  end
  local packed = cmsgpack.pack(recent_ids)
  if packed ~= stored[3] then write('o', packed) end
end

