-- This part lets running jobs restore what Redis loses. Each job keeps a copy of the ref's recent pushes, with all
-- that protects their pipelines. The job is woken to fetch a new copy whenever that changes, and it sends its copy
-- as ARGV[2] with each report. So any one running job restores the whole ref.

-- Later versions may only append to this list, since a job may run through an upgrade.
local COPIED = { 'id', 'sha', 'created', 'before', 'source', 'mode', 'pinned', 'retried', 'void', 'gone' }

-- Whether running jobs have something to learn from this call.
local changed = false

-- Adds what an earlier report of the pipeline left out.
---@param p Pipeline
---@param commits { before: string, source: string }
local function learn_commits(p, commits)
  if p.before == '' and commits.before ~= '' then p.before, changed = commits.before, true end
  if p.source == '' and commits.source ~= '' then p.source, changed = commits.source, true end
end

---@param own Pipeline
---@return string
local function make_copy(own)
  local rows = {}
  ---@param p Pipeline
  local function add(p)
    local row = {}
    for i, name in ipairs(COPIED) do
      row[i] = p[name]
    end
    rows[#rows + 1] = row
  end
  add(own)
  for _, id in ipairs(recent()) do
    if id ~= own.id and pipeline(id) then add(pipeline(id)) end
  end
  return cmsgpack.pack(rows)
end

-- A copy may be out of date, so it only ever adds to what the index has.
---@param packed string
local function restore(packed)
  for _, row in ipairs(cmsgpack.unpack(packed)) do
    local copy = {}
    for i, name in ipairs(COPIED) do
      copy[name] = row[i]
    end
    local known = pipeline(copy.id)
    local p = known or copy.created > now - WEEK and pipeline(copy.id, copy.sha, copy.created)
    if p then
      learn_commits(p, copy)
      p.mode, p.pinned, p.retried = math.max(p.mode, copy.mode), p.pinned or copy.pinned, p.retried or copy.retried
      p.gone = p.gone or copy.gone
      p.void = p.void or p.gone or not known and copy.void
    end
  end
end

-- Wakes the ref's running jobs, which wait on the stream KEYS[2]. An entry must only last until a job that has just
-- reported starts to wait. If Redis refuses streams to this user, the jobs find the change at their next slow check.
---@return boolean woken
local function wake_jobs()
  local id = redis.pcall('XADD', KEYS[2], 'MAXLEN', 1, '*', 'changed', 1)
  if type(id) ~= 'string' then
    ref.revision = clock[1] .. '-' .. clock[2]
    return false
  end
  redis.call('EXPIRE', KEYS[2], 10)
  -- The id counts only milliseconds, so a stream that was lost and begun again could repeat it.
  ref.revision = id .. ' ' .. clock[2]
  return true
end

-- In how many seconds all running jobs report: if they are woken or have to reconnect, and by their slow checks.
-- These must exceed the times in listen.go.
local QUICK_REPORTS, SLOW_REPORTS = 5, 40
-- A pipeline that was created fewer seconds than this before the hash has had no time to finish a job.
local YOUNG = 3

-- Spares all pipelines until the running jobs have reported, if Redis may have lost something.
---@param own Pipeline?
---@param forgotten boolean the index lacks a job that has reported before
---@param unheard boolean this call couldn't wake the running jobs
local function hold_after_loss(own, forgotten, unheard)
  local reports, hold_until = unheard and SLOW_REPORTS or QUICK_REPORTS, 0
  if forgotten then
    hold_until = now + reports
  elseif own and (unheard or own.created < ref.born - YOUNG) then
    hold_until = ref.born + reports -- a new hash looks just like one that was lost
  end
  if hold_until > now then ref.hold_until = math.max(ref.hold_until, hold_until) end
end

