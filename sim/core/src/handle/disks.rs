//! Faults of disks that the test scripts. Each lasts through restarts, until it is repaired.

use std::time::Duration;

use super::Sim;
use crate::world::disk::DiskFault;
use crate::world::fault::Fault;

impl Sim {
    /// As [`power_cut`](Self::power_cut), but where the seed would draw what the disk keeps, it
    /// keeps nothing that was not synced.
    #[track_caller]
    pub fn power_cut_losing_all(&self, host: &str) {
        self.change(|world| world.names.host(host).map(|host| world.lose_all_at_power_cut(host)));
        self.power_cut(host);
    }

    /// Leaves the host's disk `free` bytes, in whole sectors of 512, as if another program took
    /// the rest. What the host then frees, it can use again.
    #[track_caller]
    pub fn fill_disk(&self, host: &str, free: u64) {
        self.on_disk(host, DiskFault::Fill(free));
    }

    /// Ends a [`fill_disk`](Self::fill_disk).
    #[track_caller]
    pub fn free_disk(&self, host: &str) {
        self.on_disk(host, DiskFault::Free);
    }

    /// Makes each call that reaches the host's disk take `time` longer. Zero ends that.
    #[track_caller]
    pub fn delay_disk(&self, host: &str, time: Duration) {
        self.on_disk(host, DiskFault::Delay(time));
    }

    /// Makes reads of the host's files and directories fail with `EIO`.
    #[track_caller]
    pub fn fail_disk_reads(&self, host: &str) {
        self.on_disk(host, DiskFault::FailReads);
    }

    /// Makes writes, resizes, creates, renames and removals fail with `EIO`, and change nothing.
    #[track_caller]
    pub fn fail_disk_writes(&self, host: &str) {
        self.on_disk(host, DiskFault::FailWrites);
    }

    /// Makes syncs fail with `EIO`. As on Linux, what such a sync was to store can still be read
    /// until the power is cut, and no later sync stores it.
    #[track_caller]
    pub fn fail_disk_syncs(&self, host: &str) {
        self.on_disk(host, DiskFault::FailSyncs);
    }

    /// Makes reads, writes and syncs work again.
    #[track_caller]
    pub fn restore_disk(&self, host: &str) {
        self.on_disk(host, DiskFault::Restore);
    }

    #[track_caller]
    fn on_disk(&self, host: &str, fault: DiskFault) {
        self.on_host(host, |host| Fault::Disk(host, fault));
    }
}
