//! The programs.

use crate::Bug;

macro_rules! bugs {
    ($($name:ident),*) => {
        /// Every program.
        pub const BUGS: &[Bug] =
            &[$(Bug { name: stringify!($name), run: $name::run, symptom: $name::SYMPTOM }),*];
    };
}

mod ack_before_sync;
mod backoff_overflow;
mod black_hole;
mod connect_under_lock;
mod crossed_replies;
mod idle_download;
mod late_datagram;
mod listener_order;
mod lost_wakeup;
mod one_waiter_woken;
mod pool_leak;
mod rename_unsynced;
mod stale_pooled;
mod truncated_reply;

bugs![
    lost_wakeup,
    listener_order,
    pool_leak,
    idle_download,
    truncated_reply,
    stale_pooled,
    crossed_replies,
    black_hole,
    connect_under_lock,
    backoff_overflow,
    one_waiter_woken,
    late_datagram,
    ack_before_sync,
    rename_unsynced
];
