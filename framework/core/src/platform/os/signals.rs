//! SIGTERM and SIGINT.

use std::io;

use super::Os;
use crate::platform::Signals;

impl Signals for Os {
    #[cfg(unix)]
    fn on_termination(&self, handler: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        use signal_hook::consts::{SIGINT, SIGTERM};
        use std::thread::Builder;

        let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT])?;
        let watch = move || {
            let mut requests = signals.forever();
            requests.next();
            // On a thread of its own, so that a second request ends a handler that is stuck.
            if let Err(error) = Builder::new().name("termination".into()).spawn(handler) {
                tracing::error!(%error, "cannot start the thread that handles termination");
            }
            for signal in requests {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        };
        Builder::new().name("signals".into()).spawn(watch).map(drop)
    }

    #[cfg(not(unix))]
    fn on_termination(&self, _: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "termination signals need Unix"))
    }
}
