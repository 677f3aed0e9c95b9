-- This part runs the others in turn.

local upgraded = upgrade()

-- Any active pipeline may be due to be cancelled, and share_out_work looks only at those that have been read.
for _, id in ipairs(ref.active) do
  pipeline(id)
end

-- A remote job's copy comes without a revision.
if ARGV[2] ~= '' and (event.revision == '' or event.revision ~= ref.revision) then restore(ARGV[2]) end

local commits = event.commits
local own = pipeline(event.pipeline, commits and commits.sha, commits and commits.created)
if own and commits then learn_commits(own, commits) end
if own then apply[event.kind](own) end

local newcomers = notice_changes()
if event.kind == 'head' or event.kind == 'rebuilt' then learn_head() end
if event.kind == 'rebuilt' then ref.rebuild_at = 0 end
if changed or upgraded then reorder(newcomers) end

if event.kind == 'show' then return { describe() } end
if not own and not stored[1] then return { '{}' } end

hold_after_loss(own, forgotten, changed and not wake_jobs())

---@class Answer See the type reply in index.go.
---@field known boolean
---@field latest integer
---@field redundant boolean?
---@field exempt boolean?
---@field revision string
---@field due { pipeline: integer, replaced_by: integer, mode: integer, seen: integer }[]?
---@field due_in integer?
---@field hold integer?
---@field held boolean?
---@field rebuild boolean?
---@field list boolean?
local answer = { known = own ~= nil, latest = ref.latest, revision = ref.revision, exempt = own and own.retried }
if own and not spared(own) then answer.redundant, answer.latest = true, own.replaced_by end
share_out_work(own, answer)

-- Listing a ref takes the caller another round trip, so a busy ref is listed only once a minute, and at each push.
if #newcomers > 0 or #writes > 0 and ref.listed_at <= now - 60 then ref.listed_at, answer.list = now, true end

-- A job that is only checking changes nothing, and writes nothing.
save()
if not owner and event.instance ~= '' then write('i', event.instance) end
if #writes > 0 then
  redis.call('HSET', key, unpack(writes))
  redis.call('EXPIRE', key, WEEK + DAY)
end

local needs_copy = own and event.kind == 'job' and event.job.status == 'r' and event.revision ~= ref.revision
return { cjson.encode(answer), needs_copy and make_copy(own) or nil }
