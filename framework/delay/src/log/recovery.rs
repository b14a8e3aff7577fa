//! Opening a log: replay it, judge how it ends, and make what was read durable.
//!
//! Nothing is changed until all of it has been read and found sound.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;

use tickwire::fs::{self, File};
use tickwire::{Result, sometimes};

use super::LogOptions;
use super::directory::{Directory, damaged, is_blank, segment_name};
use super::index::Index;
use super::record::{self, Frame, Record};
use super::replay::Replay;
use super::segments::{Log, Place, Segment, Tail};

/// No segment of ours is longer, whatever the options were.
const LONGEST_FILE: u64 = 2 * LogOptions::MAX_SEGMENT_SIZE + record::MAX_LEN as u64;

/// How far a segment's records go.
struct Extent {
    len: usize,
    next_sequence: u64,
    /// Where its last proof of a sync begins, or zero.
    proven: usize,
    ends_with_change: bool,
}

pub(super) fn open(path: &Path, options: LogOptions) -> Result<(Log, Index)> {
    let mut directory = Directory::open(path)?;
    let manifest = directory.manifest;
    let mut strays = directory.segments()?;
    let (mut replay, mut segments, mut bytes) = (Replay::default(), VecDeque::new(), Vec::new());
    let mut first = manifest.oldest;
    // Each segment is named for the record after the last of the one before.
    let (file, extent) = loop {
        let Ok(position) = strays.binary_search(&first) else {
            return Err(broken_chain(segments.back(), first));
        };
        strays.remove(position);
        let file = load(&directory.segment(first), first == manifest.newest, &mut bytes)?;
        let extent = read_segment(manifest.salt, first, segments.len(), &bytes, &mut replay)?;
        segments.push_back(Segment { first, len: extent.len as u64, live: 0 });
        if first == manifest.newest {
            break (file, extent);
        }
        // It was cut to its records and synced before the manifest named the next.
        if extent.len == 0 || extent.len < bytes.len() {
            return Err(bad_record(first, extent.len));
        }
        first = extent.next_sequence;
    };
    let is_torn = judge_tail(manifest.salt, first, &extent, &bytes)?;
    let unproven = extent.proven..extent.len;
    let rewritten = bytes[unproven.clone()].to_vec();
    let file_len = bytes.len();
    drop(bytes);
    check_strays(&directory, &strays)?;
    let index =
        replay.finish(|place| segments[place.segment as usize].live += u64::from(place.len))?;

    sometimes!(extent.ends_with_change, "recovery finds records that nothing proves were synced");
    if is_torn {
        sometimes!("recovery cuts off a torn tail");
        let (name, end) = (segment_name(first), extent.len);
        tracing::warn!(
            "a write that a crash tore is cut off, from byte {end} of {name} in {path:?}"
        );
    }
    repair(&mut directory, &file, &rewritten, unproven, file_len)
        .inspect_err(|_| sometimes!("the disk fails during recovery"))?;
    for stray in strays {
        sometimes!(
            stray < manifest.oldest,
            "recovery removes a segment that compaction had emptied"
        );
        sometimes!(stray > manifest.oldest, "recovery removes a segment that was never begun");
        fs::remove_file(directory.segment(stray))?;
    }
    let Extent { len, next_sequence, ends_with_change: owes_proof, .. } = extent;
    let tail = Tail { file, filled: len as u64, next_sequence, owes_proof };
    Ok((Log::new(directory, options, segments, tail), index))
}

fn load(path: &Path, is_newest: bool, bytes: &mut Vec<u8>) -> Result<File> {
    let file = File::options().read(true).write(is_newest).open(path)?;
    let len = file.metadata()?.len();
    if len > LONGEST_FILE {
        return Err(damaged(format_args!("{path:?} is too long to be a segment")));
    }
    bytes.reserve_exact((len as usize).saturating_sub(bytes.len()));
    bytes.resize(len as usize, 0);
    file.read_exact_at(bytes, 0)?;
    Ok(file)
}

/// Replays the unbroken run of records that `bytes` begin with.
fn read_segment(
    salt: u32,
    first: u64,
    segment: usize,
    bytes: &[u8],
    replay: &mut Replay,
) -> Result<Extent> {
    let mut extent = Extent { len: 0, next_sequence: first, proven: 0, ends_with_change: false };
    while let Some(frame) = Frame::parse(salt, &bytes[extent.len..]) {
        let offset = extent.len;
        // A torn write cannot make a right checksum, so these are damage wherever they lie.
        let record = frame.record().filter(|record| {
            let is_numbered_ahead = |task: &record::Stored| task.standing.number > frame.sequence;
            frame.sequence == extent.next_sequence
                && !matches!(record, Record::Task(task) if is_numbered_ahead(task))
        });
        let record = record.ok_or_else(|| bad_record(first, offset))?;
        extent.ends_with_change = record != Record::Synced;
        if !extent.ends_with_change {
            extent.proven = offset;
        }
        let (segment, len) = (segment as u32, frame.len() as u32);
        replay.apply(record, Place { segment, offset: offset as u32, len });
        extent.len += frame.len();
        extent.next_sequence += 1;
    }
    Ok(extent)
}

/// Says whether a torn write follows the newest segment's records. A power cut can leave whole
/// records after a hole, so those prove nothing; only a later record of a sync shows damage.
fn judge_tail(salt: u32, first: u64, extent: &Extent, bytes: &[u8]) -> Result<bool> {
    let rest = &bytes[extent.len..];
    if is_blank(rest) {
        return Ok(false);
    }
    match Frame::syncs_in(salt, rest).any(|sequence| sequence > extent.next_sequence) {
        true => Err(bad_record(first, extent.len)),
        false => Ok(true),
    }
}

/// A file outside the chain is one that compaction had emptied, or one that never got a record.
fn check_strays(directory: &Directory, strays: &[u64]) -> Result<()> {
    let mut bytes = Vec::new();
    for &stray in strays.iter().filter(|stray| **stray > directory.manifest.oldest) {
        load(&directory.segment(stray), false, &mut bytes)?;
        if !is_blank(&bytes) {
            let name = segment_name(stray);
            return Err(damaged(format_args!(
                "{name} is not part of the log that the manifest names"
            )));
        }
    }
    Ok(())
}

/// After a failed sync, bytes can be read that no later sync will store. So whatever may have met
/// one is written again, not merely synced, before anything is built on it.
fn repair(
    directory: &mut Directory,
    newest: &File,
    bytes: &[u8],
    unproven: Range<usize>,
    file_len: usize,
) -> Result<()> {
    if file_len > unproven.end {
        newest.set_len(unproven.end as u64)?;
    }
    newest.write_all_at(bytes, unproven.start as u64)?;
    newest.sync_all()?;
    directory.store(directory.manifest)
}

fn bad_record(first: u64, offset: usize) -> tickwire::Error {
    let name = segment_name(first);
    damaged(format_args!(
        "{name} has no valid record at byte {offset}, though one was synced there"
    ))
}

fn broken_chain(before: Option<&Segment>, missing: u64) -> tickwire::Error {
    let missing = segment_name(missing);
    match before.map(|segment| segment_name(segment.first)) {
        Some(before) => damaged(format_args!("{missing} is missing, or {before} is cut short")),
        None => damaged(format_args!("{missing} is missing")),
    }
}
