-- This part applies each kind of event. Events repeat, arrive out of order and get lost, so what protects a
-- pipeline only ever grows.

-- Whether the event is from a job that has reported before, and that the index lacks.
local forgotten = false

-- Whether one of its jobs has reported, which also shows the mode that the pipeline chose.
---@param p Pipeline
---@return boolean
local function has_run(p)
  return p.seen > 0 or p.pinned or p.mode > 0
end

---@type table<string, fun(p: Pipeline)>
local apply = {}

function apply.job(p)
  local job = event.job
  local field = string.format('j%d:%s', p.id, job.name)
  local old = redis.call('HGET', key, prefix .. field)
  local old_id, old_status = (old or ''):match('^(%d+)(%a)')
  local running = job.status == 'r'
  forgotten = not old and event.revision ~= ''
  p.mode = math.max(p.mode, job.mode)
  p.pinned = p.pinned or not job.interruptible
  if job.retry or old_id and old_id ~= job.id or not old_id and running and p.cancelled then p.retried = true end
  if old_id and tonumber(job.id) < tonumber(old_id) then return end

  local change = (running and 1 or 0) - (old_status == 'r' and 1 or 0)
  p.jobs = p.jobs + change
  if change > 0 then
    p.void = p.gone -- a skipped or failed pipeline has started again
    if job.interruptible then p.seen = p.seen + 1 end
  end
  if change > 0 or running and p.jobs_until <= now then p.jobs_until = math.max(p.jobs_until, now + event.seconds) end
  local new = job.id .. job.status .. (job.interruptible and 'i' or '')
  if new ~= old then write(field, new) end
end

-- Records a status from GitLab, unless a newer one is known.
---@param p Pipeline
local function status(p)
  if event.as_of < p.reported_at then return end
  local void = event.kind == 'void'
  if void and has_run(p) then return end
  p.reported, p.reported_at, p.void = event.kind == 'active', event.as_of, void or p.gone
  if event.kind == 'inactive' then p.jobs_until = 0 end
end
apply.active, apply.inactive, apply.void = status, status, status

function apply.gone(p) p.gone, p.void = true, true end

function apply.pinned(p) p.pinned = true end

function apply.retried(p) p.retried = true end

function apply.cancelled(p) p.cancelled = true end

function apply.later(p) p.not_before, changed = now + event.seconds, true end

function apply.handled(p)
  p.handled, p.not_before = math.max(p.handled, event.seen), 0
  changed = changed or p.seen > p.handled -- more jobs started in the meantime, and are now due
end

-- Records what ptb did. Jobs are counted together for as long as the action stays the same.
function apply.outcome(p)
  local outcome = event.outcome
  p.action_jobs = (p.action == outcome.action and p.action_jobs or 0) + outcome.jobs
  p.action, p.action_for = outcome.action, outcome.replaced_by
end

-- Records the ref's head, as the API gave it. The caller asked at event.revision, and if the index has heard of
-- anything since, the answer may be older than the newest push.
local function learn_head()
  if changed or event.revision ~= ref.revision then return end
  -- If the head's own pipeline is skipped or invalid, the push before it counts.
  local on_head, wanted, tried = 0, event.head, {}
  while on_head == 0 and wanted and not tried[wanted] do
    local earlier
    for _, id in ipairs(recent()) do
      local p = pipeline(id)
      if p and commit(p) == wanted then
        if p.void then earlier = p.before else on_head = id end
      end
    end
    tried[wanted], wanted = true, earlier
  end
  changed = on_head ~= ref.on_head
  ref.on_head, ref.head_checked = on_head, true
end

-- Notes whether this call has added a pipeline, or changed what protects one. A pipeline that is new or has started
-- again may be a newer push, so the ref's head is no longer known, unless the pipeline is on that commit.
---@return Pipeline[] newcomers
local function notice_changes()
  local newcomers = {}
  local head = pipeline(ref.on_head)
  for _, p in pairs(pipelines) do
    local new = not p.was
    if new then newcomers[#newcomers + 1] = p end
    local started_again = not new and p.was.void and not p.void
    if (new or started_again) and (not head or commit(p) ~= commit(head)) then ref.on_head, ref.head_checked = 0, false end
    for name, value in pairs(p.was or {}) do
      if p[name] ~= value then changed = true end
    end
  end
  if #newcomers > 0 then changed = true end
  return newcomers
end

