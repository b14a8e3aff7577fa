//! A task queued between a loop's last look at its queue and the reset of its wake flag sends no
//! wake-up. Reported in netty/netty#5258.

use std::collections::VecDeque;

use tickwire::sync::atomic::{AtomicBool, Ordering::SeqCst};
use tickwire::sync::{Arc, Mutex, mpsc};
use tickwire::{Result, thread};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::finish;

pub(super) const SYMPTOM: &str = "a task was queued and never ran";

#[derive(Default)]
struct Executor {
    tasks: Mutex<VecDeque<Box<dyn FnOnce() + Send>>>,
    /// Saves a wake-up while the loop is awake anyway.
    awake: AtomicBool,
}

impl Executor {
    fn run(&self, fixed: bool) {
        loop {
            while let Some(task) = self.next_task() {
                task();
            }
            self.awake.store(false, SeqCst);
            if fixed && !self.tasks.lock().is_empty() {
                continue;
            }
            thread::park();
        }
    }

    fn next_task(&self) -> Option<Box<dyn FnOnce() + Send>> {
        self.tasks.lock().pop_front()
    }

    fn execute(&self, runner: &thread::Thread, task: impl FnOnce() + Send + 'static) {
        self.tasks.lock().push_back(Box::new(task));
        if !self.awake.swap(true, SeqCst) {
            runner.unpark();
        }
    }
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    let app = sim.client("app", move || {
        let executor = Arc::new(Executor::default());
        let theirs = executor.clone();
        let runner = thread::spawn(move || theirs.run(fixed));
        for number in 0..10 {
            let (done, result) = mpsc::channel();
            executor.execute(runner.thread(), move || done.send(number * number).unwrap());
            assert_eq!(result.recv(), Ok(number * number));
        }
        Ok(())
    });
    sim.chaos(Chaos::default());
    finish(app, SYMPTOM)
}
