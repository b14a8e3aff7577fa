//! A simulated thread's stack, and the switch to and from it.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{io, mem, ptr};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use tickwire::platform::ThreadState;

/// The most stacks that are kept for later runs.
const POOLED_STACKS: usize = 256;

/// Mapping a stack and touching its pages costs more than a whole short run.
static POOL: Mutex<Vec<(usize, DefaultStack)>> = Mutex::new(Vec::new());

static ABANDONED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The way out of the running fiber, or null if none runs.
    static EXIT: Cell<*const Yielder<bool, Turn>> = const { Cell::new(ptr::null()) };
}

/// How a fiber's turn ended.
pub(in crate::world) enum Turn {
    Suspended,
    Finished,
    /// It can neither go on nor unwind.
    Abandoned,
}

pub(in crate::world) struct Stack(usize, DefaultStack);

pub(in crate::world) struct Fiber {
    coroutine: Coroutine<bool, Turn, (), DefaultStack>,
    stack_size: usize,
    state: ThreadState,
}

impl Stack {
    pub(in crate::world) fn new(size: usize) -> io::Result<Self> {
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        match pool.iter().rposition(|(pooled, _)| *pooled == size) {
            Some(place) => Ok(Self(size, pool.swap_remove(place).1)),
            None if size > isize::MAX as usize => Err(io::ErrorKind::OutOfMemory.into()),
            None => Ok(Self(size, DefaultStack::new(size)?)),
        }
    }

    /// The lowest address of its usable bytes, above the guard page.
    #[cfg(glibc)]
    pub(in crate::world) fn lowest(&self) -> *mut libc::c_void {
        ptr::with_exposed_provenance_mut(corosensei::stack::Stack::base(&self.1).get() - self.0)
    }

    pub(in crate::world) fn recycle(self) {
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        if pool.len() < POOLED_STACKS {
            pool.push((self.0, self.1));
        }
    }
}

impl Fiber {
    /// `body` is told whether the thread was killed before it began.
    pub(super) fn new(
        Stack(stack_size, stack): Stack,
        body: impl FnOnce(bool) + 'static,
    ) -> Box<Self> {
        let coroutine = Coroutine::with_stack(stack, |exit, killed| {
            EXIT.set(exit);
            body(killed);
        });
        Box::new(Self { coroutine, stack_size, state: ThreadState::default() })
    }

    #[inline]
    pub(in crate::world) fn resume(&mut self, killed: bool) -> Turn {
        self.state.swap();
        let result = self.coroutine.resume(killed);
        EXIT.set(ptr::null());
        self.state.swap();
        match result {
            CoroutineResult::Yield(turn) => turn,
            CoroutineResult::Return(()) => Turn::Finished,
        }
    }

    /// Reuses the stack of a finished fiber. Any other is leaked whole, since what lies on it was
    /// never dropped and may still be pointed to.
    pub(in crate::world) fn release(self: Box<Self>) {
        if !self.coroutine.done() {
            ABANDONED.fetch_add(1, Ordering::Relaxed);
            return mem::forget(self);
        }
        Stack(self.stack_size, self.coroutine.into_stack()).recycle();
    }
}

/// How many threads this process has left without unwinding them.
pub(crate) fn abandoned() -> usize {
    ABANDONED.load(Ordering::Relaxed)
}

/// Whether the caller is a simulated thread.
#[inline]
pub(crate) fn is_simulated() -> bool {
    !EXIT.get().is_null()
}

/// Switches to the scheduler. On return, says whether the thread has been killed.
#[inline(always)]
pub(super) fn leave(turn: Turn) -> bool {
    let exit = EXIT.get();
    assert!(!exit.is_null(), "only a simulated thread can block in a simulation");
    // SAFETY: `EXIT` is non-null only while a fiber runs, and then points to that fiber's own
    // yielder, which lives at the base of its stack until it ends.
    let killed = unsafe { &*exit }.suspend(turn);
    EXIT.set(exit);
    killed
}
