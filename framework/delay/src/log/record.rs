//! The bytes of a record. `docs/delayed-tasks-log.md` gives the same layout for readers.
//!
//! ```text
//! checksum u32 | payload length u32 | kind u8 | sequence u64 | payload
//! ```
//!
//! Numbers are little-endian. The checksum covers all that follows it, and starts from the store's
//! salt, so that no task's body can pass for a record.

use tickwire::bytes::Buf;

use crate::limits::{MAX_BODY, MAX_NAME, MAX_REASON};

const HEADER: usize = 17;

/// A task's number, due time and attempts, and the lengths of its queue, id and reason.
const TASK_FIELDS: usize = 24;

const STANDING: usize = 20;

/// The length of a [`Record::Synced`].
pub(super) const SYNCED_LEN: usize = HEADER;

/// The length of the longest record.
pub(super) const MAX_LEN: usize = HEADER + TASK_FIELDS + 2 * MAX_NAME + MAX_REASON + MAX_BODY;

const SYNCED: u8 = 1;
const PENDING: u8 = 2;
const DEAD: u8 = 3;
const UPDATE: u8 = 4;
const REMOVE: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Record<'a> {
    /// Every record with a lower sequence number had been synced before this one was written.
    Synced,
    /// All of a task. It replaces whatever came before under its number.
    Task(Stored<'a>),
    /// The task is pending, and stands like this.
    Update(Standing),
    /// The task with this number is gone.
    Remove(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Standing {
    /// Names the task for life. Numbers rise in the order of the puts.
    pub(super) number: u64,
    /// Milliseconds since 1970.
    pub(super) due: u64,
    pub(super) attempts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stored<'a> {
    pub(super) standing: Standing,
    pub(super) queue: &'a str,
    pub(super) id: &'a str,
    /// Why it is dead, if it is.
    pub(super) reason: Option<&'a str>,
    pub(super) body: &'a [u8],
}

/// Bytes whose checksum is right.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame<'a> {
    pub(super) sequence: u64,
    kind: u8,
    payload: &'a [u8],
}

impl Record<'_> {
    pub(super) fn len(&self) -> usize {
        HEADER
            + match self {
                Self::Synced => 0,
                Self::Task(Stored { queue, id, reason, body, .. }) => {
                    TASK_FIELDS + queue.len() + id.len() + reason.map_or(0, str::len) + body.len()
                }
                Self::Update(_) => STANDING,
                Self::Remove(_) => 8,
            }
    }

    pub(super) fn encode(&self, salt: u32, sequence: u64, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([0; 4]);
        out.extend(((self.len() - HEADER) as u32).to_le_bytes());
        out.push(match self {
            Self::Synced => SYNCED,
            Self::Task(Stored { reason: None, .. }) => PENDING,
            Self::Task(_) => DEAD,
            Self::Update(_) => UPDATE,
            Self::Remove(_) => REMOVE,
        });
        out.extend(sequence.to_le_bytes());
        match self {
            Self::Synced => {}
            Self::Task(task) => task.encode(out),
            Self::Update(standing) => standing.encode(out),
            Self::Remove(number) => out.extend(number.to_le_bytes()),
        }
        let checksum = checksum(salt, &out[start + 4..]);
        out[start..start + 4].copy_from_slice(&checksum.to_le_bytes());
    }
}

impl Standing {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.number.to_le_bytes());
        out.extend(self.due.to_le_bytes());
        out.extend(self.attempts.to_le_bytes());
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let (number, due) = (bytes.try_get_u64_le().ok()?, bytes.try_get_u64_le().ok()?);
        Some(Self { number, due, attempts: bytes.try_get_u32_le().ok()? })
    }
}

impl<'a> Stored<'a> {
    fn encode(&self, out: &mut Vec<u8>) {
        let reason = self.reason.unwrap_or_default();
        self.standing.encode(out);
        out.extend([self.queue.len() as u8, self.id.len() as u8]);
        out.extend((reason.len() as u16).to_le_bytes());
        for part in [self.queue.as_bytes(), self.id.as_bytes(), reason.as_bytes(), self.body] {
            out.extend_from_slice(part);
        }
    }

    fn decode(mut bytes: &'a [u8], is_dead: bool) -> Option<Self> {
        let standing = Standing::decode(&mut bytes)?;
        let (queue, id) = (bytes.try_get_u8().ok()?, bytes.try_get_u8().ok()?);
        let reason = bytes.try_get_u16_le().ok()?;
        let mut text = |len: usize| str::from_utf8(bytes.split_off(..len)?).ok();
        let (queue, id, reason) = (text(queue.into())?, text(id.into())?, text(reason.into())?);
        let is_valid = !queue.is_empty()
            && !id.is_empty()
            && reason.len() <= if is_dead { MAX_REASON } else { 0 }
            && bytes.len() <= MAX_BODY;
        let reason = is_dead.then_some(reason);
        is_valid.then_some(Self { standing, queue, id, reason, body: bytes })
    }
}

impl<'a> Frame<'a> {
    /// The frame that `bytes` begin with, if it is whole and unharmed.
    pub(super) fn parse(salt: u32, bytes: &'a [u8]) -> Option<Self> {
        let bytes = bytes.get(..Self::stated_len(bytes)?)?;
        let (mut header, payload) = bytes.split_at(HEADER);
        let (stated, _len) = (header.get_u32_le(), header.get_u32_le());
        let (kind, sequence) = (header.get_u8(), header.get_u64_le());
        let is_whole = kind != 0 && stated == checksum(salt, &bytes[4..]);
        is_whole.then_some(Self { sequence, kind, payload })
    }

    /// The length that the header at the start of `bytes` states, if a record can be that long.
    pub(super) fn stated_len(bytes: &[u8]) -> Option<usize> {
        let payload = bytes.get(4..8)?.get_u32_le() as usize;
        (payload <= MAX_LEN - HEADER).then(|| HEADER + payload)
    }

    /// The sequence numbers of the [`Record::Synced`]s anywhere in `bytes`.
    pub(super) fn syncs_in(salt: u32, bytes: &'a [u8]) -> impl Iterator<Item = u64> {
        let candidates = bytes.windows(SYNCED_LEN).filter(|bytes| bytes[8] == SYNCED);
        candidates.filter_map(move |bytes| Some(Frame::parse(salt, bytes)?.sequence))
    }

    pub(super) fn len(&self) -> usize {
        HEADER + self.payload.len()
    }

    /// Its record, unless the payload does not fit the kind.
    pub(super) fn record(&self) -> Option<Record<'a>> {
        let mut payload = self.payload;
        match (self.kind, payload.len()) {
            (SYNCED, 0) => Some(Record::Synced),
            (PENDING | DEAD, _) => Stored::decode(payload, self.kind == DEAD).map(Record::Task),
            (UPDATE, STANDING) => Standing::decode(&mut payload).map(Record::Update),
            (REMOVE, 8) => Some(Record::Remove(payload.get_u64_le())),
            _ => None,
        }
    }
}

pub(super) fn checksum(salt: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(bytes);
    hasher.finalize()
}
