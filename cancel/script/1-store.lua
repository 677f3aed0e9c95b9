-- The index's script applies one event to a ref's hash, and answers with what is now redundant.
-- It is the files of this folder, joined in the order of their names. This one reads and writes the hash:
--
--   h, n           the ref, in two records
--   o              the ids of its newest pipelines, among which the order of the pushes is worked out
--   p<id>, x<id>   a pipeline, in two records
--   j<id>:<name>   the newest job of that name: its id, its status's first letter, and "i" if it is interruptible
--   i              the GitLab instance that those fields belong to; another one's start with "@<instance> "
--
-- A record is a MessagePack array. A later version may only append to it, so that what is stored keeps its meaning.
-- A ref or a pipeline takes two records because Redis stores a hash less compactly if a value is over 64 bytes.

---@class Event See the type of the same name in index.go.
---@field kind string
---@field instance string
---@field pipeline integer
---@field commits { sha: string, before: string, source: string, created: integer }?
---@field job { id: string, name: string, status: string, interruptible: boolean, retry: boolean, mode: integer }?
---@field seconds integer
---@field as_of integer
---@field seen integer
---@field outcome { action: integer, jobs: integer, replaced_by: integer }?
---@field head string
---@field revision string
---@field acting boolean
---@field caller { mode: integer, has_token: boolean, before_first_job: boolean, now: integer? }
local event = cjson.decode(ARGV[1])
local key, caller = KEYS[1], event.caller

local DAY, WEEK = 86400, 7 * 86400
local clock = redis.call('TIME')
local now = caller.now or tonumber(clock[1])

---@alias Layout (string|integer|boolean|table)[] A record's field names, each followed by its first value.

---@class Ref
---@field highest integer set only in a ref that is yet to be upgraded; see 6-upgrade.lua
---@field highest_sha string likewise
---@field rebuild_at integer when to compare the ref with GitLab's API; 0 for never
---@field prune_at integer
---@field active integer[]
---@field born integer when these fields were first written
---@field revision string changes whenever running jobs have something to learn
---@field hold_until integer until then nothing is redundant, since jobs may be about to repeat what Redis has lost
---@field latest integer the pipeline of the newest push, as far as the index can tell
---@field on_head integer a pipeline on the commit that GitLab's API gave as the ref's head; 0 if none is known
---@field head_checked boolean whether the API was asked for the head since the last push
---@field listed_at integer when the ref was last put on its project's list
local REF = { 'highest', 0, 'highest_sha', '', 'rebuild_at', 1, 'prune_at', now + WEEK, 'active', {} }
local REF_MORE = {
  'born', now, 'revision', '', 'hold_until', 0, 'latest', 0, 'on_head', 0, 'head_checked', false, 'listed_at', 0,
}

---@alias Protection { mode: integer, pinned: boolean, retried: boolean, void: boolean, gone: boolean }

---@class Pipeline
---@field id integer
---@field sha string
---@field created integer
---@field mode integer the one that its jobs chose; 0 if none did
---@field reported boolean whether GitLab last called it active
---@field reported_at integer the time of that status
---@field jobs integer how many of its jobs are running through ptb
---@field jobs_until integer when the last of them must have timed out
---@field pinned boolean a job that isn't interruptible has started
---@field retried boolean
---@field cancelled boolean
---@field void boolean it is skipped, invalid or gone
---@field not_before integer until then someone is cancelling it, or GitLab has asked for a pause
---@field seen integer how many interruptible jobs have started
---@field handled integer how many of them a cancellation has covered
---@field before string the commit that its push replaced: zeros for a new branch, and empty if that is unknown
---@field source string for merged results, the head of the source branch
---@field gone boolean it is deleted or belongs to another ref, and so stays void
---@field replaced_by integer 0 if no later push is known
---@field unused integer keeps the place of a number that ptb 0.2.0 stored
---@field action integer what ptb did to it
---@field action_jobs integer to how many jobs
---@field action_for integer because of which pipeline
---@field was Protection? what protected it before this call; nil if it has yet to be placed among the pushes
local PIPELINE = {
  'sha', '', 'created', 0, 'mode', 0, 'reported', false, 'reported_at', 0, 'jobs', 0, 'jobs_until', 0, 'pinned', false,
  'retried', false, 'cancelled', false, 'void', false, 'not_before', 0, 'seen', 0, 'handled', 0,
}
local CREATED = 2 -- its place in the stored array
local PIPELINE_MORE = {
  'before', '', 'source', '', 'gone', false, 'replaced_by', 0, 'unused', 0, 'action', 0, 'action_jobs', 0, 'action_for', 0,
}

local owner = redis.call('HGET', key, 'i')
local prefix = (not owner or owner == event.instance or event.instance == '') and '' or '@' .. event.instance .. ' '

---@type { field: string, layout: Layout, array: table, record: table }[]
local opened = {}
---@type (string|integer)[] names and values, for one HSET at the end
local writes = {}

---@param field string
---@param value string
local function write(field, value)
  writes[#writes + 1] = prefix .. field
  writes[#writes + 1] = value
end

-- Copies a stored array into a record's named fields, and notes that `save` must look at them.
---@param record table
---@param field string
---@param layout Layout
---@param packed string|false|nil
local function open(record, field, layout, packed)
  local array = packed and cmsgpack.unpack(packed) or {}
  for i = 1, #layout / 2 do
    local value = array[i]
    if value == nil then value = layout[2 * i] end
    record[layout[2 * i - 1]] = value
  end
  opened[#opened + 1] = { field = field, layout = layout, array = array, record = record }
end

-- Adds each record that has changed to the writes.
local function save()
  for _, o in ipairs(opened) do
    local array, layout, record, differs = o.array, o.layout, o.record, false
    for i = 1, #layout / 2 do
      local value = record[layout[2 * i - 1]]
      if array[i] ~= value then array[i], differs = value, true end
    end
    if differs then write(o.field, cmsgpack.pack(array)) end
  end
end

local stored = redis.call('HMGET', key, prefix .. 'h', prefix .. 'n', prefix .. 'o')
---@type Ref
local ref = {}
open(ref, 'h', REF, stored[1])
open(ref, 'n', REF_MORE, stored[2])

---@type table<integer, Pipeline> those that this call has read or made
local pipelines = {}

-- Returns a pipeline. One that the index lacks is made if its commit is given.
---@param id integer
---@param sha string?
---@param created integer?
---@return Pipeline?
local function pipeline(id, sha, created)
  if id == 0 or pipelines[id] then return pipelines[id] end
  local name = string.format('%d', id)
  local packed = redis.call('HMGET', key, prefix .. 'p' .. name, prefix .. 'x' .. name)
  if not packed[1] and not sha then return nil end
  local p = { id = id }
  open(p, 'p' .. name, PIPELINE, packed[1])
  open(p, 'x' .. name, PIPELINE_MORE, packed[1] and packed[2])
  if not packed[1] then
    p.sha, p.created = sha, created
  elseif packed[2] then
    p.was = { mode = p.mode, pinned = p.pinned, retried = p.retried, void = p.void, gone = p.gone }
  end
  pipelines[id] = p
  return p
end

-- Calls a function with each field that is about a pipeline. It reads the whole hash, so it is for rare events.
---@param visit fun(letter: string, id: integer, field: string, value: string)
local function each_field(visit)
  local all = redis.call('HGETALL', key)
  for i = 1, #all, 2 do
    if all[i]:sub(1, #prefix) == prefix then
      local letter, id = all[i]:match('^([pxj])(%d+)', #prefix + 1)
      if letter then visit(letter, tonumber(id), all[i], all[i + 1]) end
    end
  end
end

-- A ref that keeps getting pushes never expires, so it forgets old pipelines itself.
local function prune()
  ref.prune_at = now + DAY
  local kept, fields = {}, {}
  each_field(function(letter, id, field, value)
    fields[field] = id
    if letter == 'p' and cmsgpack.unpack(value)[CREATED] > now - WEEK then kept[id] = true end
  end)
  for field, id in pairs(fields) do
    if not kept[id] and id ~= event.pipeline and id ~= ref.latest then redis.call('HDEL', key, field) end
  end
end

if ref.prune_at <= now and event.kind ~= 'show' then prune() end

