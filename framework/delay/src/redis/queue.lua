-- Applies a batch of steps to one queue of tickwire-delay. docs/delay-servers.md describes the keys.
--
-- ARGV: the channel for hints, the call's number, its mode, its lease token, how long to remember it,
-- and then the steps. A step is a name, a count of items, and the items' fields.
--
-- The reply: the microseconds until a task is due (-1 if none is pending), an outcome for each step,
-- and then the six fields of each task that was claimed or listed.

local FORMAT = '1'
local MAX_ROWS, MAX_ROW_BYTES = 1000, 8 * 1024 * 1024
local FEW = 32 -- bodies to read at once
local SEQUENCE = 16 -- digits

local meta, tasks, waiting, leased, claims, dead, graves, memo = unpack(KEYS)
local channel, number, mode, token, memo_ms = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
local call, format, sub, concat = redis.call, string.format, string.sub, table.concat

local found = call('HGET', meta, 'format')
if found and found ~= FORMAT then
  return redis.error_reply('FORMAT ' .. sub(found, 1, 16))
end

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local part = clock[2] % 1000 -- of the current millisecond, in microseconds

-- In halves, since %d can have only 32 bits, and %f is slow.
local function text(integer)
  local low = integer % 1e8
  return integer == low and format('%d', low) or format('%d%08d', (integer - low) / 1e8, low)
end

-- Rounded up, so that nothing comes early.
local function after(ms)
  return now + ms + ((ms > 0 and part > 0) and 1 or 0)
end

-- A time of day, or else -1 - delay.
local function due_time(field)
  local value = tonumber(field)
  return value >= 0 and value or after(-1 - value)
end

local function first_score(key)
  return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or math.huge
end

local function earliest()
  return math.min(first_score(waiting), first_score(leased))
end

local earliest_before = earliest()
local has_written, is_full = false, false

-- Comes before every change. Redis refuses only a script's first write when it is out of memory. So
-- we ask, and then refuse puts alone: consumers must be able to drain a server that is full.
local function write()
  if has_written then return end
  has_written = true
  local probe = redis.pcall('HSETNX', meta, 'format', FORMAT)
  if type(probe) == 'table' then
    is_full = string.find(probe.err, 'OOM', 1, true) ~= nil
    if is_full then call('HDEL', meta, '') end
    call('HSETNX', meta, 'format', FORMAT)
  end
end

-- Reserves `count` sequence numbers, and returns the one before the first.
local function reserve(count)
  return call('HINCRBY', meta, 'sequence', count) - count
end

local function sequence_text(sequence)
  local low = sequence % 1e8
  return format('%08d%08d', (sequence - low) / 1e8, low)
end

local function intact(value)
  return value or error('some keys of this queue have been deleted or evicted', 0)
end

local function body_of(id)
  return sub(intact(call('HGET', tasks, id)), SEQUENCE + 1)
end

local function parse_claim(record)
  if not record then return nil end
  local sequence, attempts, due, expiry, holder = string.match(record, '^(%d+) (%d+) (%d+) (%d+) (%S+)$')
  return { sequence = sequence, attempts = tonumber(attempts), due = due, expiry = tonumber(expiry), holder = holder }
end

local function claim_of(id)
  return parse_claim(call('HGET', claims, id))
end

local function is_held(claim, holder)
  return claim and claim.holder == holder and claim.expiry > now
end

local function save_claim(id, claim)
  call('HSET', claims, id, concat({ claim.sequence, claim.attempts, claim.due, text(claim.expiry), claim.holder }, ' '))
end

local function extend(id, claim, lease)
  write()
  claim.expiry = after(lease)
  save_claim(id, claim)
  call('ZADD', leased, claim.expiry, claim.sequence .. id)
end

-- Has a task that has been claimed before wait until `due`.
local function wait_again(id, claim, due)
  write()
  claim.due, claim.expiry, claim.holder = text(due), 0, '-'
  call('ZADD', waiting, claim.due, claim.sequence .. id)
  call('ZREM', leased, claim.sequence .. id)
  save_claim(id, claim)
end

local function end_expired_leases()
  for _, member in ipairs(call('ZRANGEBYSCORE', leased, '-inf', now, 'LIMIT', 0, MAX_ROWS)) do
    local id = sub(member, SEQUENCE + 1)
    local claim = intact(claim_of(id))
    wait_again(id, claim, tonumber(claim.due))
  end
end

local function remove(id, member)
  write()
  call('ZREM', waiting, member)
  call('ZREM', leased, member)
  call('HDEL', claims, id)
  call('HDEL', tasks, id)
end

-- Attempts, due time, reason and body.
local function parse_grave(record)
  local attempts, due, length, at = string.match(intact(record), '^(%d+) (%d+) (%d+) ()')
  return tonumber(attempts), due, sub(record, at, at + length - 1), sub(record, at + length)
end

local outcomes, rows, row_count, row_bytes, claimed = {}, {}, 0, 0, {}

local function add_row(step, id, due, attempts, body, reason)
  local at = 6 * row_count
  rows[at + 1], rows[at + 2], rows[at + 3] = step, id, tonumber(due)
  rows[at + 4], rows[at + 5], rows[at + 6] = attempts, body, reason or false
  row_count, row_bytes = row_count + 1, row_bytes + #body
end

local at = 6 -- the next field of ARGV
local steps = {}

local function fields(count)
  at = at + count
  return unpack(ARGV, at - count, at - 1)
end

-- Most steps give a verdict on each item: y for done, n for not, and f for a server that is full.
local function for_each_item(name, width, apply)
  steps[name] = function(count)
    local verdicts = {}
    for i = 1, count do verdicts[i] = apply(fields(width)) and 'y' or 'n' end
    return concat(verdicts)
  end
end

local function for_each_lease(name, apply)
  for_each_item(name, 3, function(id, holder, value)
    local claim = claim_of(id)
    if not is_held(claim, holder) then return false end
    apply(id, claim, value)
    return true
  end)
end

-- This, ack and claim make one command for many tasks: each command costs more than a task does.
function steps.put(count)
  write()
  local sequence = reserve(count)
  local is_pending, verdicts, records, members, size = {}, {}, {}, {}, 0
  for i = 1, count, FEW do
    local ids = {}
    for j = i, math.min(i + FEW - 1, count) do ids[j - i + 1] = ARGV[at + 3 * j - 3] end
    for j, record in ipairs(call('HMGET', tasks, unpack(ids))) do
      if record then is_pending[ids[j]] = true end
    end
  end
  for i = 1, count do
    local id = ARGV[at]
    if is_pending[id] or is_full then
      verdicts[i] = is_pending[id] and 'n' or 'f'
    else
      local prefix = sequence_text(sequence + i)
      records[size + 1], records[size + 2] = id, prefix .. ARGV[at + 2]
      members[size + 1], members[size + 2] = text(due_time(ARGV[at + 1])), prefix .. id
      verdicts[i], is_pending[id], size = 'y', true, size + 2
    end
    at = at + 3
  end
  if size > 0 then
    call('HSET', tasks, unpack(records))
    call('ZADD', waiting, unpack(members))
  end
  return concat(verdicts)
end

function steps.ack(count)
  local asked = {}
  for i = 1, count do asked[i] = ARGV[at + 2 * i - 2] end
  local records = call('HMGET', claims, unpack(asked))
  local verdicts, ids, members, is_acked, size, good, good_holder = {}, {}, {}, {}, 0, '', nil
  for i = 1, count do
    local id, holder, record = asked[i], ARGV[at + 2 * i - 1], records[i] or ''
    -- The tasks of one claim have the same ending, so it is checked once.
    local ending = sub(record, -#good)
    if holder ~= good_holder or ending ~= good then
      local claim = parse_claim(records[i])
      if is_held(claim, holder) then good, good_holder = ' ' .. text(claim.expiry) .. ' ' .. holder, holder end
      ending = sub(record, -#good)
    end
    if holder == good_holder and ending == good and not is_acked[id] then
      size = size + 1
      verdicts[i], is_acked[id], ids[size], members[size] = 'y', true, id, sub(record, 1, SEQUENCE) .. id
    else
      verdicts[i] = 'n'
    end
  end
  at = at + 2 * count
  if size > 0 then
    write()
    call('ZREM', leased, unpack(members))
    call('HDEL', claims, unpack(ids))
    call('HDEL', tasks, unpack(ids))
  end
  return concat(verdicts)
end

for_each_lease('renew', function(id, claim, lease)
  extend(id, claim, tonumber(lease))
end)

for_each_lease('retry', function(id, claim, due)
  wait_again(id, claim, due_time(due))
end)

for_each_lease('release', function(id, claim)
  claim.attempts = claim.attempts - 1
  wait_again(id, claim, math.min(tonumber(claim.due), now))
end)

for_each_lease('bury', function(id, claim, reason)
  write()
  local sequence, body = reserve(1) + 1, body_of(id)
  local member = sequence_text(sequence) .. id
  call('HSET', graves, member, concat({ claim.attempts, claim.due, #reason, reason .. body }, ' '))
  call('ZADD', dead, sequence, member)
  remove(id, claim.sequence .. id)
end)

for_each_item('cancel', 1, function(id)
  local record = call('HGET', tasks, id)
  if record then remove(id, sub(record, 1, SEQUENCE) .. id) end
  return record
end)

for_each_item('reschedule', 2, function(id, due)
  local claim = claim_of(id)
  local record = claim or call('HGET', tasks, id)
  if claim then
    wait_again(id, claim, due_time(due))
  elseif record then
    write()
    call('ZADD', waiting, due_time(due), sub(record, 1, SEQUENCE) .. id)
  end
  return record
end)

local is_drained = false

function steps.claim(_, step)
  local max, lease = fields(2)
  local room = math.min(tonumber(max), MAX_ROWS - row_count)
  if is_drained or room == 0 or row_bytes >= MAX_ROW_BYTES then return '' end
  end_expired_leases()
  local due = call('ZRANGEBYSCORE', waiting, '-inf', now, 'WITHSCORES', 'LIMIT', 0, room)
  is_drained = #due < 2 * room
  if #due == 0 then return '' end
  write()
  local ids, leases, records, count, bodies = {}, {}, {}, 0, nil
  for i = 1, #due / 2 do ids[i] = sub(due[2 * i - 1], SEQUENCE + 1) end
  local earlier = call('HMGET', claims, unpack(ids))
  local expiry = text(after(tonumber(lease)))
  local ending = ' ' .. expiry .. ' ' .. token
  while count < #ids and row_bytes < MAX_ROW_BYTES do
    if count % FEW == 0 then bodies = call('HMGET', tasks, unpack(ids, count + 1, math.min(count + FEW, #ids))) end
    local body = sub(intact(bodies[count % FEW + 1]), SEQUENCE + 1)
    count = count + 1
    local id, member, time = ids[count], due[2 * count - 1], due[2 * count]
    if string.find(time, 'e', 1, true) then time = text(tonumber(time)) end -- a score can come as 1e+12
    local attempts = earlier[count] and parse_claim(earlier[count]).attempts + 1
    leases[2 * count - 1], leases[2 * count] = expiry, member
    records[2 * count - 1] = id
    records[2 * count] = sub(member, 1, SEQUENCE) .. ' ' .. (attempts or '1') .. ' ' .. time .. ending
    add_row(step, id, time, attempts or 1, body)
  end
  call('ZADD', leased, unpack(leases))
  call('HSET', claims, unpack(records))
  call('ZREMRANGEBYRANK', waiting, 0, count - 1)
  claimed[#claimed + 1] = { step, tonumber(lease), { unpack(ids, 1, count) } }
  return ''
end

-- The rank of the first member past a cursor, whose own member may have gone.
local function rank_after(key, score, sequence)
  local low, high = call('ZCOUNT', key, '-inf', '(' .. score), call('ZCOUNT', key, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local member = call('ZRANGE', key, middle, middle)[1]
    if tonumber(sub(member, 1, SEQUENCE)) <= tonumber(sequence) then low = middle + 1 else high = middle end
  end
  return low
end

-- The outcome is the cursor of the next page, if there is one.
function steps.list(_, step)
  local state, cursor, max = fields(3)
  end_expired_leases()
  local key = ({ waiting = waiting, leased = leased, dead = dead })[state]
  local first = cursor == '' and 0 or rank_after(key, string.match(cursor, '^(%d+) (%d+)$'))
  local page = call('ZRANGE', key, first, first + math.min(tonumber(max), MAX_ROWS) - 1, 'WITHSCORES')
  for i = 1, #page, 2 do
    local member, score = page[i], page[i + 1]
    local id = sub(member, SEQUENCE + 1)
    if key == dead then
      local attempts, due, reason, body = parse_grave(call('HGET', graves, member))
      add_row(step, id, due, attempts, body, reason)
    else
      local claim = claim_of(id) or { attempts = 0, due = score }
      add_row(step, id, claim.due, claim.attempts, body_of(id))
    end
    cursor = text(tonumber(score)) .. ' ' .. sub(member, 1, SEQUENCE)
    if row_bytes >= MAX_ROW_BYTES then break end
  end
  return first + row_count < call('ZCARD', key) and cursor or ''
end

-- The outcome: the counts of delayed, due, leased and dead tasks.
function steps.stats()
  local due, expired = call('ZCOUNT', waiting, '-inf', now), call('ZCOUNT', leased, '-inf', now)
  local delayed, held = call('ZCARD', waiting) - due, call('ZCARD', leased) - expired
  return concat({ delayed, due + expired, held, call('ZCARD', dead) }, ' ')
end

-- Requeues or discards among the dead tasks whose sequence numbers are above `from` and up to `to`,
-- where a `to` of 0 is the last so far. The outcome: how many were done, how many were blocked, and
-- the range that is left.
function steps.sweep()
  local action, wanted, from, to = fields(4)
  if to == '0' then to = call('HGET', meta, 'sequence') or '0' end
  local members = call('ZRANGEBYSCORE', dead, '(' .. from, to, 'LIMIT', 0, MAX_ROWS)
  local done, blocked, bytes = 0, 0, 0
  if #members == 0 then from = to end
  for _, member in ipairs(members) do
    local id = sub(member, SEQUENCE + 1)
    local is_wanted = wanted == '' or wanted == id
    if is_wanted and action == 'requeue' and call('HEXISTS', tasks, id) == 1 then
      blocked = blocked + 1
    elseif is_wanted then
      write()
      if action == 'requeue' then
        local prefix, body = sequence_text(reserve(1) + 1), select(4, parse_grave(call('HGET', graves, member)))
        call('HSET', tasks, id, prefix .. body)
        call('ZADD', waiting, now, prefix .. id)
        bytes = bytes + #body
      end
      call('ZREM', dead, member)
      call('HDEL', graves, member)
      done = done + 1
    end
    from = sub(member, 1, SEQUENCE)
    if bytes >= MAX_ROW_BYTES then break end
  end
  return concat({ done, blocked, from, to }, ' ')
end

-- A client sends a call again if its reply is lost. Its last call that changed anything is remembered,
-- so none is applied twice, and none that it has given up on is applied after a later one.
local last = mode ~= 'read' and call('GET', memo)
local last_number = last and tonumber(string.match(last, '^%d+')) or 0
if number < last_number then
  return redis.error_reply('OVERTAKEN a later call of this client has been applied')
elseif number == last_number then
  outcomes, claimed = cmsgpack.unpack(sub(last, #ARGV[2] + 2))
  for _, batch in ipairs(claimed) do
    local step, lease, ids = unpack(batch)
    for _, id in ipairs(ids) do
      -- Nobody has seen this lease yet, so it starts afresh, unless the task has been taken away.
      local claim = claim_of(id)
      if claim and claim.holder == token then
        extend(id, claim, lease)
        add_row(step, id, claim.due, claim.attempts, body_of(id))
      end
    end
  end
else
  while at <= #ARGV do
    local name, count = fields(2)
    outcomes[#outcomes + 1] = steps[name](tonumber(count), #outcomes)
  end
  -- The first copy of a call that was sent again can still be on its way.
  if mode == 'again' then write() end
  if has_written and mode ~= 'read' then
    call('SET', memo, ARGV[2] .. ' ' .. cmsgpack.pack(outcomes, claimed), 'PX', memo_ms)
  end
end

local next_due = has_written and earliest() or earliest_before
if next_due < earliest_before then
  -- Only a hint, so a user who may not publish is no error.
  redis.pcall('PUBLISH', channel, next_due)
elseif has_written and next_due == math.huge and call('EXISTS', dead) == 0 then
  call('DEL', meta)
end

local reply = { next_due == math.huge and -1 or math.max(0, (next_due - now) * 1000 - part), unpack(outcomes) }
for i = 1, #rows do reply[#outcomes + 1 + i] = rows[i] end
return reply
