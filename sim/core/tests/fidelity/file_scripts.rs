//! The rules of files, one script each.

use std::io::SeekFrom;

use crate::comparison::check;
use crate::files::Op::*;

#[test]
fn a_gap_reads_as_zeros_and_a_cut_forgets() {
    check(&[&[
        (Open(0, "a", "rwc"), "ok"),
        (Write(0, 'a', 600, None), "600"),
        (Write(0, 'b', 10, Some(2000)), "10"),
        (Read(0, 9000, Some(0)), "a600 .1400 b10"),
        (Resize(0, 300), "ok"),
        (Read(0, 9000, None), ""),
        (Write(0, 'c', 1, None), "1"),
        (Seek(0, SeekFrom::End(-602)), "InvalidInput"),
        (Seek(0, SeekFrom::Current(-601)), "0"),
        (Read(0, 9000, None), "a300 .300 c1"),
        (Read(0, 1, Some(u64::MAX)), "InvalidInput"),
    ]]);
}

#[test]
fn the_mode_limits_what_an_open_file_can_do() {
    check(&[&[
        (Open(0, "a", "r"), "NotFound"),
        (Open(0, "a", "an"), "ok"),
        (Open(1, "a", "wn"), "AlreadyExists"),
        (Open(1, "a", "r"), "ok"),
        (Write(0, 'a', 2, None), "2"),
        (Write(0, 'b', 2, Some(0)), "2"),
        (Read(0, 9, None), "EBADF"),
        (Read(1, 9, None), "a2 b2"),
        (Write(1, 'c', 1, None), "EBADF"),
        (Resize(1, 0), "InvalidInput"),
        (Open(2, "a", "wt"), "ok"),
        (Length(1), "0"),
    ]]);
}

#[test]
fn an_open_file_outlives_its_name() {
    check(&[&[
        (Open(0, "a", "rwc"), "ok"),
        (Open(1, "b", "rwc"), "ok"),
        (Write(0, 'a', 3, None), "3"),
        (Rename("b", "a"), "ok"),
        (Look("a"), "0"),
        (Remove("a"), "ok"),
        (List("."), ""),
        (Read(0, 9, Some(0)), "a3"),
        (Sync(0), "ok"),
    ]]);
}

#[test]
fn a_directory_is_not_a_file() {
    check(&[&[
        (MakeDir("d/e"), "NotFound"),
        (MakeDir("d"), "ok"),
        (Open(0, "d/a", "wc"), "ok"),
        (Open(1, "d", "w"), "IsADirectory"),
        (Open(1, "d", "r"), "ok"),
        (Read(1, 9, None), "IsADirectory"),
        (Sync(1), "ok"),
        (Remove("d"), "IsADirectory"),
        (RemoveDir("d"), "DirectoryNotEmpty"),
        (RemoveDir("d/a"), "NotADirectory"),
        (Look("d/a/"), "NotADirectory"),
        (Look("d/*"), "InvalidFilename"),
        (Rename("d", "d/e"), "InvalidInput"),
        (Rename("d", "e"), "ok"),
        (List("e/../e"), "a"),
    ]]);
}

#[test]
fn a_lock_belongs_to_the_open_file_and_a_failed_upgrade_loses_it() {
    check(&[&[
        (Open(0, "a", "wc"), "ok"),
        (Open(1, "a", "r"), "ok"),
        (Lock(0), "ok"),
        (Share(1), "WouldBlock"),
        (Share(0), "ok"),
        (Share(1), "ok"),
        (Lock(0), "WouldBlock"),
        (Lock(1), "ok"),
        (Close(1), "ok"),
        (Lock(0), "ok"),
    ]]);
}
