//! The channels, listeners and connects of one loop, as the loop sees them.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::io::IoSlice;

use slab::Slab;

use super::Local;
use crate::platform::Readiness;
use crate::promise::Withdrawal;
use crate::{Error, unwind};

/// Something that lives on a loop and is driven by it. It is displayed in logs.
///
/// A driver never calls another, or itself: whatever crosses goes through the loop's queue.
pub(crate) trait Driver: fmt::Display {
    fn run(&mut self, call: Call<'_>) -> Life;
}

/// Why a driver runs.
pub(crate) enum Call<'a> {
    /// Its first call.
    Start,
    /// Its socket is ready. This may be spurious.
    Ready(Readiness),
    /// It asked to go on in the next turn.
    Again,
    /// It asked to hear when the current batch of timers or tasks is over.
    EndOfBatch,
    /// One of its timers or tasks, by a tag of its own.
    Tagged(u64),
    /// A request from a handle, of a type that the driver knows.
    Request(&'a mut dyn Any),
    /// Bytes that may go straight to its socket, and where to say how many did.
    Write(&'a [IoSlice<'a>], &'a mut usize),
    /// The loop has begun to shut down.
    Shutdown,
    /// The time for that is up. The driver is dropped after this call.
    Abort(&'a Error),
}

#[must_use]
pub(crate) enum Life {
    Alive,
    Finished,
    /// Another driver takes over the key, and with it the socket's registration.
    Becomes(Box<dyn Driver>),
}

/// Names one driver of one loop. Once that has finished, it names none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    index: u32,
    generation: u32,
}

#[derive(Default)]
pub(super) struct Drivers {
    /// A driver is out of its slot while it runs.
    slots: RefCell<Slab<Slot>>,
    generation: Cell<u32>,
    pub(super) again: RefCell<Vec<Key>>,
    pub(super) end_of_batch: RefCell<Vec<Key>>,
    pub(super) deferred: RefCell<Vec<(Key, u64)>>,
}

struct Slot {
    generation: u32,
    driver: Option<Box<dyn Driver>>,
}

impl Key {
    pub(super) fn token(self) -> usize {
        self.index as usize
    }

    /// Has the cancellation of a promise queue a [`Call::Tagged`] for this driver.
    pub(crate) fn withdrawal(self, tag: u64) -> Withdrawal {
        Withdrawal {
            call: |inbox, [bits, tag]| {
                let key = Self { index: bits as u32, generation: (bits >> 32) as u32 };
                inbox.push(move || Local::of_task().drive(key, Call::Tagged(tag)));
            },
            key: [u64::from(self.generation) << 32 | u64::from(self.index), tag],
        }
    }
}

impl Drivers {
    pub(super) fn len(&self) -> usize {
        self.slots.borrow().len()
    }

    #[inline]
    pub(super) fn key_of(&self, token: usize) -> Option<Key> {
        Some(Key { index: token as u32, generation: self.slots.borrow().get(token)?.generation })
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        let slots = self.slots.borrow();
        slots.iter().map(|(i, slot)| Key { index: i as u32, generation: slot.generation }).collect()
    }

    pub(super) fn describe(&self, key: Key) -> Option<String> {
        Some(self.slots.borrow().get(key.token())?.driver.as_ref()?.to_string())
    }

    /// Drops every driver without a word to it.
    pub(super) fn clear(&self) {
        for (_, slot) in self.slots.take() {
            let _ = unwind::catch(|| drop(slot));
        }
    }

    #[inline]
    fn check_out(&self, key: Key) -> Option<Box<dyn Driver>> {
        let mut slots = self.slots.borrow_mut();
        slots.get_mut(key.token()).filter(|slot| slot.generation == key.generation)?.driver.take()
    }
}

impl Local {
    /// Starts the driver that `make` builds for a new key, and returns what else it made.
    pub(crate) fn add_driver<T, E>(
        &self,
        make: impl FnOnce(Key) -> Result<(Box<dyn Driver>, T), E>,
    ) -> Result<T, E> {
        let Drivers { slots, generation, .. } = &self.drivers;
        let generation = generation.replace(generation.get().wrapping_add(1));
        let index = slots.borrow_mut().insert(Slot { generation, driver: None });
        let key =
            Key { index: index.try_into().expect("a loop has under 2^32 channels"), generation };
        let (driver, made) = make(key).inspect_err(|_| drop(slots.borrow_mut().remove(index)))?;
        self.start_driver(key, driver);
        Ok(made)
    }

    fn start_driver(&self, key: Key, driver: Box<dyn Driver>) {
        self.run_driver(key, driver, Call::Start);
        if self.is_shutting_down() {
            self.drive(key, Call::Shutdown);
        }
    }

    /// Runs the driver at `key`, if it is still there.
    pub(crate) fn drive(&self, key: Key, call: Call<'_>) {
        self.drive_in_line(key, call);
    }

    /// Offers `request` to the driver at `key`. Hands it back if that has gone, or did not take it.
    #[inline]
    pub(crate) fn offer<R: 'static>(&self, key: Key, request: R) -> Option<R> {
        let mut request = Some(request);
        self.drive(key, Call::Request(&mut request));
        request
    }

    /// As [`drive`](Self::drive), with no frame of its own between the loop and a system call.
    #[inline(always)]
    pub(super) fn drive_in_line(&self, key: Key, call: Call<'_>) {
        if let Some(driver) = self.drivers.check_out(key) {
            self.run_driver(key, driver, call);
        }
    }

    #[inline(always)]
    fn run_driver(&self, key: Key, mut driver: Box<dyn Driver>, call: Call<'_>) {
        // Callbacks contain their own panics. This catches those of users' destructors.
        match unwind::logged("a channel", || driver.run(call)) {
            Ok(Life::Alive) => self.drivers.slots.borrow_mut()[key.token()].driver = Some(driver),
            life => self.retire_driver(key, driver, life.unwrap_or(Life::Finished)),
        }
    }

    #[cold]
    fn retire_driver(&self, key: Key, driver: Box<dyn Driver>, life: Life) {
        match life {
            Life::Becomes(successor) => self.start_driver(key, successor),
            Life::Alive | Life::Finished => {
                drop(self.drivers.slots.borrow_mut().remove(key.token()))
            }
        }
        let _ = unwind::logged("a channel's destructor", || drop(driver));
    }

    /// Asks for a [`Call::Again`].
    pub(crate) fn drive_again(&self, key: Key) {
        self.drivers.again.borrow_mut().push(key);
    }

    /// Asks for a [`Call::Tagged`] at the end of the current batch, which is sooner and cheaper
    /// than a task.
    pub(crate) fn defer(&self, key: Key, tag: u64) {
        self.drivers.deferred.borrow_mut().push((key, tag));
    }

    /// Asks for a [`Call::EndOfBatch`].
    pub(crate) fn drive_at_end_of_batch(&self, key: Key) {
        self.drivers.end_of_batch.borrow_mut().push(key);
    }
}
