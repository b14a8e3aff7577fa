//! A listener added while another thread completes the promise overtakes earlier ones. Reported in
//! netty/netty#2157.

use std::collections::VecDeque;

use tickwire::sync::{Arc, Mutex};
use tickwire::{Result, thread};
use tickwire_sim::{Chaos, Sim};

pub(super) const SYMPTOM: &str = "listeners ran out of order";

#[derive(Default)]
struct Promise(Mutex<State>);

#[derive(Default)]
struct State {
    done: bool,
    notifying: bool,
    listeners: VecDeque<Box<dyn FnOnce() + Send>>,
}

impl Promise {
    fn complete(&self) {
        let mut state = self.0.lock();
        (state.done, state.notifying) = (true, true);
        while let Some(listener) = state.listeners.pop_front() {
            drop(state);
            listener();
            state = self.0.lock();
        }
        state.notifying = false;
    }

    fn listen(&self, listener: impl FnOnce() + Send + 'static, fixed: bool) {
        let mut state = self.0.lock();
        if !state.done || (fixed && state.notifying) {
            return state.listeners.push_back(Box::new(listener));
        }
        drop(state);
        listener();
    }
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    let app = sim.client("app", move || {
        for _ in 0..5 {
            let (promise, ran) = (Arc::new(Promise::default()), Arc::new(Mutex::new(Vec::new())));
            let theirs = promise.clone();
            let worker = thread::spawn(move || theirs.complete());
            for step in ["log", "reply", "close"] {
                let ran = ran.clone();
                promise.listen(move || ran.lock().push(step), fixed);
            }
            worker.join().unwrap();
            assert_eq!(*ran.lock(), ["log", "reply", "close"], "{SYMPTOM}");
        }
        Ok(())
    });
    sim.chaos(Chaos::default());
    app.wait()
}
