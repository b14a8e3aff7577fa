//! Random scripts. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen the search.

use std::io::SeekFrom;
use std::net::Shutdown;

use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner, contextualize_config};

use crate::comparison::{Call, compare};
use crate::sockets::LISTENER;
use crate::tcp_scripts::LISTEN;
use crate::udp_scripts::bind;
use crate::{files, sockets};

/// Scripts spend most of their time waiting for the kernel's timers, so several run at once.
const THREADS: u64 = 8;

fn search<C: Call>(cases: u32, openings: Vec<Vec<C>>, call: impl Strategy<Value = C> + Sync) {
    let rng_seed = RngSeed::Fixed(1);
    let config = contextualize_config(Config {
        cases,
        rng_seed,
        max_shrink_time: 30_000,
        failure_persistence: None,
        ..Config::default()
    });
    let RngSeed::Fixed(seed) = config.rng_seed else { unreachable!("a seed was set above") };
    let scripts = (select(openings), prop::collection::vec(call, 1..30));
    let run_share = |share| {
        let rng_seed = RngSeed::Fixed(seed.wrapping_mul(THREADS).wrapping_add(share));
        let cases = config.cases.div_ceil(THREADS as u32);
        let outcome = TestRunner::new(Config { cases, rng_seed, ..config.clone() }).run(
            &scripts,
            |(opening, calls)| {
                compare(&[opening, calls].concat()).map(drop).map_err(TestCaseError::fail)
            },
        );
        if let Err(TestError::Fail(table, _) | TestError::Abort(table)) = outcome {
            panic!("{table}");
        }
    };
    std::thread::scope(|scope| {
        (0..THREADS).for_each(|share| _ = scope.spawn(move || run_share(share)))
    });
}

#[test]
fn tcp_calls_agree() {
    use sockets::Op::*;
    let at = || select(&[0, 0, 0, 0, 1, 1, 1, 1, 2, 3][..]);
    let how = select(&[Shutdown::Read, Shutdown::Write, Shutdown::Write, Shutdown::Both][..]);
    let call = prop_oneof![
            8 => Just(Poll),
            6 => (at(), select(&[0, 1, 5, 900][..])).prop_map(|(at, count)| Write(at, count)),
            6 => (at(), select(&[1, 3, 9000][..])).prop_map(|(at, most)| Read(at, most)),
            4 => (at(), how).prop_map(|(at, how)| Shut(at, how)),
            3 => (select(&[Close, Close, Abort][..]), at()).prop_map(|(op, at)| op(at)),
    8 => (select(&[TakeError, Peer, Connect, Accept][..]), at()).prop_map(|(op, at)| op(at)),
    1 => Just(Close(LISTENER)),
            2 => any::<bool>().prop_map(|reuse| Listen { reuse, backlog: 128 }),
        ];
    let pair = vec![LISTEN, Connect(0), Accept(1)];
    let unreusable = vec![Listen { reuse: false, backlog: 128 }, Connect(0), Accept(1)];
    let openings = vec![pair.clone(), unreusable, [&[UseV6], &*pair].concat(), pair[..2].into()];
    search(1000, openings, call);
}

#[test]
fn udp_calls_agree() {
    use sockets::Op::*;
    let at = || 0..3_usize;
    let length = select(&[0, 1, 100, 1400, 65_508][..]);
    let call = prop_oneof![
        4 => Just(Poll),
        8 => (at(), option::of(at()), length).prop_map(|(at, to, length)| Send(at, to, length)),
        5 => (at(), select(&[0, 10, 2000][..])).prop_map(|(at, room)| Receive(at, room)),
        3 => (at(), at()).prop_map(|(at, to)| Aim(at, to)),
        1 => at().prop_map(bind),
        1 => at().prop_map(Close),
        1 => at().prop_map(TakeError),
        1 => at().prop_map(Peer),
    ];
    search(500, vec![vec![bind(0), bind(1)], vec![UseV6, bind(0), bind(1)]], call);
}

#[test]
fn file_calls_agree() {
    use files::Op::*;
    let at = || 0..2_usize;
    let names = [
        "a", "a", "b", "d", "d/a", "d/e", "d/e/a", "a/", "b/", "a/b", "d/.", "d/..", "d/../a", "*",
    ];
    let name = || select(names.to_vec());
    let mode =
        select(&["r", "w", "rw", "a", "ra", "rwc", "wtc", "rwt", "rwn", "ac", "", "rc", "at"][..]);
    let offset = || option::of(0..2000_u64);
    let seek = prop_oneof![
        (0..2000_u64).prop_map(SeekFrom::Start),
        (-900..900_i64).prop_map(SeekFrom::Current),
        (-900..900_i64).prop_map(SeekFrom::End),
    ];
    let count = || prop_oneof![0..2_usize, 0..1500_usize];
    let call = prop_oneof![
        4 => (at(), name(), mode).prop_map(|(at, name, mode)| Open(at, name, mode)),
        4 => (at(), count(), offset()).prop_map(|(at, most, offset)| Read(at, most, offset)),
        4 => (at(), prop::char::range('a', 'z'), count(), offset())
            .prop_map(|(at, letter, count, offset)| Write(at, letter, count, offset)),
        2 => (at(), seek).prop_map(|(at, to)| Seek(at, to)),
        1 => (at(), 0..2000_u64).prop_map(|(at, len)| Resize(at, len)),
        5 => (select(&[Close, Length, Lock, Share, Unlock][..]), at()).prop_map(|(op, at)| op(at)),
        6 => (select(&[MakeDir, RemoveDir, Remove, List, Look][..]), name()).prop_map(|(op, name)| op(name)),
        4 => (name(), name()).prop_map(|(from, to)| Rename(from, to)),
    ];
    let opening = vec![MakeDir("d"), MakeDir("d/e"), Open(0, "a", "rwc"), Open(1, "a", "ra")];
    search(500, vec![opening], call);
}
