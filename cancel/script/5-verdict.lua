-- This part decides whether a pipeline is redundant, and whose turn it is to cancel it.

local CONSERVATIVE, NONE = 2, 3
local LEASE = 30
local HELD = 'Redis may have lost data, which running jobs are about to repeat'
local UNORDERED = 'nothing shows that it was pushed before the latest'

---@param p Pipeline
---@return boolean
local function active(p)
  return not p.void and p.created > now - WEEK and (p.reported or p.jobs > 0 and p.jobs_until > now)
end

---@param p Pipeline
---@return integer
local function mode(p)
  return p.mode > 0 and p.mode or caller.mode
end

---@param p Pipeline
---@return string? reason why it stays; nil if it is redundant
local function spared(p)
  if p.void then return 'it was deleted, skipped or invalid' end
  if p.id == ref.latest then return 'it is the latest' end
  local latest = pipeline(ref.latest)
  if latest and commit(p) == commit(latest) then return 'it is on the same commit as the latest' end
  if p.created <= now - WEEK then return 'it is over seven days old' end
  if p.retried then return 'one of its jobs was retried' end
  if p.cancelled then return 'it is cancelled already' end
  if mode(p) == NONE then return 'its mode is none' end
  if mode(p) == CONSERVATIVE and not caller.has_token then return 'its mode is conservative, which needs a token' end
  if mode(p) == CONSERVATIVE and p.pinned then return 'a job that is not interruptible has started' end
  if not active(p) then return 'it is not active' end
  if not has_run(p) and not caller.before_first_job then return 'none of its jobs has shown its mode yet' end
  if p.replaced_by == 0 or not latest then return UNORDERED end
  if ref.hold_until > now then return HELD end
end

-- Whether the API has something left to cancel in a redundant pipeline.
---@param p Pipeline
---@return boolean
local function needs_cancelling(p)
  return caller.has_token and (mode(p) == CONSERVATIVE or p.seen > p.handled)
end

-- Updates the list of active pipelines, and gives the caller the lease on all that is due. The lease makes one
-- caller cancel, however many notice.
---@param own Pipeline?
---@param answer Answer
local function share_out_work(own, answer)
  local acting, still_active = caller.has_token and event.acting, {}
  for id, p in pairs(pipelines) do
    if active(p) then still_active[#still_active + 1] = id end
  end
  table.sort(still_active)
  if table.concat(still_active, ' ') ~= table.concat(ref.active, ' ') then ref.active = still_active end

  for _, id in ipairs(still_active) do
    local p = pipelines[id]
    local reason = spared(p)
    if reason == HELD then
      answer.hold, answer.held = ref.hold_until - now, answer.held or p == own
    elseif reason == UNORDERED and acting and not ref.head_checked and ref.rebuild_at == 0 then
      ref.rebuild_at = now -- the API can tell the head
    elseif not reason and acting and needs_cancelling(p) then
      if p.not_before <= now then
        p.not_before = now + LEASE
        answer.due = answer.due or {}
        table.insert(answer.due, { pipeline = id, replaced_by = p.replaced_by, mode = mode(p), seen = p.seen })
      end
      if p == own then answer.due_in = p.not_before - now end
    end
  end
  if acting and ref.rebuild_at > 0 and ref.rebuild_at <= now then ref.rebuild_at, answer.rebuild = now + LEASE, true end
end

-- Describes every pipeline and job of the ref. An empty list is left out, since cjson would write it as an object.
---@return string
local function describe()
  local view = { revision = ref.revision }
  ---@param list string
  ---@param item table|string
  local function add(list, item)
    view[list] = view[list] or {}
    table.insert(view[list], item)
  end
  each_field(function(letter, id, _, value)
    if letter == 'p' then
      local p = pipeline(id)
      add('pipelines', {
        id = id, sha = p.sha, created = p.created, mode = mode(p), active = active(p), spared = spared(p), cancelled = p.cancelled,
        outcome = { action = p.action, jobs = p.action_jobs, replaced_by = p.action_for },
      })
    elseif letter == 'j' then
      local job_id, letter_of_status, flag = value:match('^(%d+)(%a)(%a?)$')
      add('jobs', { pipeline = id, id = tonumber(job_id), running = letter_of_status == 'r', interruptible = flag == 'i' })
    end
  end)
  return cjson.encode(view)
end

