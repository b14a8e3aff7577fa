//! A queue of closures stored in line.
//!
//! A box for each task, allocated on one thread and freed on another, costs several times what the
//! rest of a submission does. Here a task is a function pointer followed by its captures.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;

type Word = MaybeUninit<usize>;

/// Takes the closure that starts at word `next` out of the list, then calls it if there is an
/// argument, and drops it if not.
type Consume<A> = unsafe fn(&mut TaskList<A>, Option<&A>);

/// Closures that take an `&A`, first in, first out. It is `Send` because all that it holds is.
pub(crate) struct TaskList<A> {
    /// From `next` on, whole records: a `Consume<A>`, then the closure that it was made for.
    words: Vec<Word>,
    next: usize,
    argument: std::marker::PhantomData<fn(&A)>,
}

const fn words_of<F>() -> usize {
    size_of::<F>().div_ceil(size_of::<Word>())
}

impl<A> TaskList<A> {
    #[inline]
    pub(crate) fn push<F: FnOnce(&A) + Send + 'static>(&mut self, task: F) {
        let (start, header) = (self.words.len(), words_of::<Consume<A>>());
        let length = header + words_of::<F>();
        self.words.reserve(length);
        // SAFETY: `length` words from `start` are reserved, which is room for both values; they
        // are written without regard to alignment; and a `Word` may hold any bytes.
        unsafe {
            let record = self.words.as_mut_ptr().add(start);
            record.cast::<Consume<A>>().write_unaligned(Self::consume::<F>);
            record.add(header).cast::<F>().write_unaligned(task);
            self.words.set_len(start + length);
        }
    }

    /// Runs the oldest task, if there is one. If it panics, it is gone and the others remain.
    #[inline]
    pub(crate) fn run_next(&mut self, argument: &A) {
        self.consume_next(Some(argument));
    }

    /// Drops the oldest task, if there is one.
    pub(crate) fn discard_next(&mut self) {
        self.consume_next(None);
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.next == self.words.len()
    }

    /// Makes a list that has been run to its end ready to fill again.
    pub(crate) fn recycle(&mut self) {
        assert!(self.is_empty());
        self.words.clear();
        self.next = 0;
    }

    /// Frees what a burst has left beyond `bytes`.
    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        self.words.shrink_to(bytes / size_of::<Word>());
    }

    #[inline]
    fn consume_next(&mut self, argument: Option<&A>) {
        if !self.is_empty() {
            // SAFETY: a whole record starts at `next`, so this is its function, and the closure
            // that the function expects follows it.
            unsafe { self.take::<Consume<A>>()(self, argument) }
        }
    }

    /// # Safety
    ///
    /// An `F` must start at word `next`.
    unsafe fn consume<F: FnOnce(&A)>(&mut self, argument: Option<&A>) {
        // SAFETY: the caller's promise.
        let task = unsafe { self.take::<F>() };
        if let Some(argument) = argument {
            task(argument);
        }
    }

    /// # Safety
    ///
    /// A `V` must start at word `next`.
    #[inline]
    unsafe fn take<V>(&mut self) -> V {
        // SAFETY: the caller's promise. Moving `next` past the value keeps it from a second read.
        let value = unsafe { self.words.as_ptr().add(self.next).cast::<V>().read_unaligned() };
        self.next += words_of::<V>();
        value
    }
}

impl<A> Default for TaskList<A> {
    fn default() -> Self {
        Self { words: Vec::new(), next: 0, argument: std::marker::PhantomData }
    }
}

impl<A> Drop for TaskList<A> {
    fn drop(&mut self) {
        while !self.is_empty() {
            self.discard_next();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::sync::Arc;

    use super::*;

    type Log = RefCell<Vec<u128>>;

    #[test]
    fn tasks_of_any_size_and_alignment_run_in_order() {
        #[repr(align(256))]
        struct Aligned(u128);
        let mut list = TaskList::<Log>::default();
        for round in 0..100 {
            let (byte, aligned, large) = (round as u8, Aligned(round), [round; 33]);
            list.push(|log| log.borrow_mut().push(0));
            list.push(move |log| log.borrow_mut().push(byte.into()));
            list.push(move |log| {
                let aligned = std::hint::black_box(&aligned);
                assert!(std::ptr::from_ref(aligned).is_aligned());
                log.borrow_mut().push(aligned.0);
            });
            list.push(move |log| log.borrow_mut().push(large.iter().sum()));
        }
        let log = Log::default();
        while !list.is_empty() {
            list.run_next(&log);
        }
        let expected: Vec<_> = (0..100).flat_map(|n| [0, n, n, 33 * n]).collect();
        assert_eq!(log.into_inner(), expected);
    }

    #[test]
    fn each_task_is_dropped_once_whether_it_runs_panics_or_stays() {
        let token = Arc::new(());
        let mut list = TaskList::<bool>::default();
        for _ in 0..4 {
            let token = token.clone();
            list.push(move |&succeed| assert!(succeed, "{token:?}"));
        }
        list.run_next(&true);
        assert!(crate::unwind::catch(|| list.run_next(&false)).is_err());
        assert_eq!(Arc::strong_count(&token), 3);
        drop(list);
        assert_eq!(Arc::strong_count(&token), 1);
    }
}
