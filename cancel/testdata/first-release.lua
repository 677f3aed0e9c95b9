-- Applies one event to a ref's hash, and answers with what is now redundant.
-- Events repeat, arrive out of order and get lost, so most facts only ever grow.
--
-- The hash holds:
--   h              the head
--   p<id>          a pipeline
--   j<id>:<name>   the newest job of that name: its id, its status's first letter, and "i" if it is interruptible
-- Heads and pipelines are MessagePack arrays, to which later versions may only append.

---@alias Head { [1]: integer, [2]: string, [3]: integer, [4]: integer, [5]: integer[] }
local LATEST, LATEST_SHA, REBUILD_AT, PRUNE_AT, ACTIVE = 1, 2, 3, 4, 5

---@alias Pipeline (string|integer|boolean)[]
local SHA, CREATED, MODE = 1, 2, 3
local REPORTED, REPORTED_AT = 4, 5 -- whether GitLab last called it active, and as of when
local JOBS, JOBS_UNTIL = 6, 7 -- its jobs running here, and when the last of them must have timed out
local PINNED, RETRIED, CANCELLED, VOID = 8, 9, 10, 11
local NOT_BEFORE = 12 -- until then someone is cancelling it, or GitLab has asked for a pause
local SEEN, HANDLED = 13, 14 -- its interruptible jobs, and how many of them a cancellation has covered

local CONSERVATIVE, NONE = 2, 3
local DAY, WEEK, LEASE = 86400, 7 * 86400, 30

local key, kind, id = KEYS[1], ARGV[1], tonumber(ARGV[2])
local default_mode, has_token, acting = tonumber(ARGV[3]), ARGV[4] == '1', ARGV[5] == '1'
local now = redis.call('TIME')[1] + ARGV[6]
local sha, created, number, name = ARGV[7], tonumber(ARGV[8]), tonumber(ARGV[9]), ARGV[10]

local field, job_field = 'p' .. ARGV[2], 'j' .. ARGV[2] .. ':' .. name
local stored = redis.call('HMGET', key, 'h', field, job_field)
---@type Head
local head = stored[1] and cmsgpack.unpack(stored[1]) or { 0, '', 1, now + WEEK, {} }
---@type Pipeline?
local mine = stored[2] and cmsgpack.unpack(stored[2])
---@type string[]
local writes = {}

---@param name string
---@param value string
---@param old string|false
local function write(name, value, old)
  if value ~= old then
    writes[#writes + 1] = name
    writes[#writes + 1] = value
  end
end

---@param p Pipeline
---@return boolean
local function active(p)
  return not p[VOID] and p[CREATED] > now - WEEK and (p[REPORTED] or p[JOBS] > 0 and p[JOBS_UNTIL] > now)
end

---@param p Pipeline
---@return integer
local function mode(p)
  return p[MODE] > 0 and p[MODE] or default_mode
end

---@param pid integer
---@param p Pipeline
---@return string? reason why it stays; nil if it is redundant
local function spared(pid, p)
  if p[VOID] then return 'it was deleted, skipped or invalid' end
  if pid >= head[LATEST] then return 'it is the latest' end
  if p[SHA] == head[LATEST_SHA] then return 'it is on the same commit as the latest' end
  if p[CREATED] <= now - WEEK then return 'it is over seven days old' end
  if p[RETRIED] then return 'one of its jobs was retried' end
  if p[CANCELLED] then return 'it is cancelled already' end
  if mode(p) == NONE then return 'its mode is none' end
  if mode(p) == CONSERVATIVE and not has_token then return 'its mode is conservative, which needs a token' end
  if mode(p) == CONSERVATIVE and p[PINNED] then return 'a job that is not interruptible has started' end
  if not active(p) then return 'it is not active' end
end

---@return table<integer, Pipeline> pipelines
---@return table<string, string> jobs by field
local function everything()
  local all, pipelines, jobs = redis.call('HGETALL', key), {}, {}
  for i = 1, #all, 2 do
    local letter = all[i]:sub(1, 1)
    if letter == 'p' then pipelines[tonumber(all[i]:sub(2))] = cmsgpack.unpack(all[i + 1]) end
    if letter == 'j' then jobs[all[i]] = all[i + 1] end
  end
  return pipelines, jobs
end

if kind == 'show' then
  local pipelines, jobs = everything()
  local out = {}
  for pid, p in pairs(pipelines) do
    out[#out + 1] = cjson.encode({ ID = pid, SHA = p[SHA], Mode = mode(p), Active = active(p), Spared = spared(pid, p) or '' })
  end
  for job, value in pairs(jobs) do
    local job_id, status, flag = value:match('^(%d+)(%a)(%a?)$')
    out[#out + 1] = cjson.encode({ ID = tonumber(job:match('%d+')), Job = { ID = tonumber(job_id), Running = status == 'r', Interruptible = flag == 'i' } })
  end
  return out
end

if not mine and sha ~= '' then
  mine = { sha, created, 0, false, 0, 0, 0, false, false, false, false, 0, 0, 0 }
end

if not mine then
  if kind == 'rebuilt' then head[REBUILD_AT] = 0 end
elseif kind == 'job' then
  local job_id, status, flag = ARGV[11], ARGV[12], ARGV[13]
  local old_id, old_status = (stored[3] or ''):match('^(%d+)(%a)')
  mine[MODE] = math.max(mine[MODE], tonumber(ARGV[14]))
  mine[PINNED] = mine[PINNED] or flag ~= 'i'
  if ARGV[15] == '1' or old_id and old_id ~= job_id or not old_id and status == 'r' and mine[CANCELLED] then
    mine[RETRIED] = true
  end
  if not old_id or tonumber(job_id) >= tonumber(old_id) then
    local change = (status == 'r' and 1 or 0) - (old_status == 'r' and 1 or 0)
    mine[JOBS] = mine[JOBS] + change
    if change > 0 and flag == 'i' then mine[SEEN] = mine[SEEN] + 1 end
    if change > 0 or status == 'r' and mine[JOBS_UNTIL] <= now then
      mine[JOBS_UNTIL] = math.max(mine[JOBS_UNTIL], now + number)
    end
    write(job_field, job_id .. status .. flag, stored[3])
  end
elseif kind == 'active' or kind == 'inactive' then
  if number >= mine[REPORTED_AT] then
    mine[REPORTED], mine[REPORTED_AT] = kind == 'active', number
    if kind == 'inactive' then mine[JOBS_UNTIL] = 0 end
  end
elseif kind == 'void' then mine[VOID] = true
elseif kind == 'pinned' then mine[PINNED] = true
elseif kind == 'retried' then mine[RETRIED] = true
elseif kind == 'cancelled' then mine[CANCELLED] = true
elseif kind == 'later' then mine[NOT_BEFORE] = now + number
elseif kind == 'handled' then mine[HANDLED], mine[NOT_BEFORE] = math.max(mine[HANDLED], number), 0
end

if mine and not mine[VOID] and id > head[LATEST] then
  head[LATEST], head[LATEST_SHA] = id, mine[SHA]
elseif mine and mine[VOID] and id == head[LATEST] then
  head[LATEST], head[LATEST_SHA] = 0, ''
  for pid, p in pairs((everything())) do
    if pid ~= id and not p[VOID] and pid > head[LATEST] then head[LATEST], head[LATEST_SHA] = pid, p[SHA] end
  end
end

-- A ref that keeps getting pushes never expires, so it forgets old pipelines itself.
if head[PRUNE_AT] <= now then
  head[PRUNE_AT] = now + DAY
  local pipelines, jobs = everything()
  for pid, p in pairs(pipelines) do
    if p[CREATED] <= now - WEEK and pid ~= id and pid ~= head[LATEST] then
      pipelines[pid] = nil
      redis.call('HDEL', key, 'p' .. pid)
    end
  end
  for job in pairs(jobs) do
    if not pipelines[tonumber(job:match('%d+'))] then redis.call('HDEL', key, job) end
  end
end

-- The answer: the latest; whether this event's pipeline is redundant, and exempt; whether the
-- caller should rebuild the ref; then id, mode and SEEN of each pipeline that it should cancel.
local answer = { head[LATEST], mine and not spared(id, mine) and 1 or 0, mine and mine[RETRIED] and 1 or 0, 0 }
if has_token and acting and head[REBUILD_AT] > 0 and head[REBUILD_AT] <= now then
  head[REBUILD_AT], answer[4] = now + LEASE, 1
end

---@type integer[]
local still_active = {}

-- The lease that it takes makes one caller cancel, however many notice.
---@param pid integer
---@param p Pipeline?
---@return boolean? leased
local function consider(pid, p)
  if not p or not active(p) then return end
  still_active[#still_active + 1] = pid
  if has_token and acting and p[NOT_BEFORE] <= now and not spared(pid, p) and (mode(p) == CONSERVATIVE or p[SEEN] > p[HANDLED]) then
    p[NOT_BEFORE] = now + LEASE
    answer[#answer + 1], answer[#answer + 2], answer[#answer + 3] = pid, mode(p), p[SEEN]
    return true
  end
end

for _, pid in ipairs(head[ACTIVE]) do
  if pid ~= id then
    local packed = redis.call('HGET', key, 'p' .. pid)
    local p = packed and cmsgpack.unpack(packed)
    if consider(pid, p) then write('p' .. pid, cmsgpack.pack(p), packed) end
  end
end
if mine then
  consider(id, mine)
  write(field, cmsgpack.pack(mine), stored[2])
end
table.sort(still_active)
head[ACTIVE] = still_active
if mine or stored[1] then write('h', cmsgpack.pack(head), stored[1]) end

-- A job that is only checking changes nothing, and writes nothing.
if #writes > 0 then
  redis.call('HSET', key, unpack(writes))
  redis.call('EXPIRE', key, WEEK + DAY)
end
return answer
