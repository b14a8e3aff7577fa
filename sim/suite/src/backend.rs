//! Mounting a test on the two backends.
//!
//! On mio each test has a process to itself, as it has a world to itself in the simulator. So its
//! logs, heap, descriptors, signals and panics are its own, however many tests run beside it.

use std::process::{self, Command};
use std::{env, panic, thread};

use tickwire::Result;

use crate::PATIENCE;

/// Set in a test's own process. Set it by hand to run one test under a debugger.
const IN_PLACE: &str = "TICKWIRE_TEST_IN_PLACE";

/// Printed by the process, since a filter that matches no test succeeds too.
const PASSED: &str = "the test passed in its own process";

/// A panic whose message contains this fails no test. Any other does, on any thread.
pub const ON_PURPOSE: &str = "on purpose";

/// Panics with [`ON_PURPOSE`].
pub fn panic_on_purpose<T>() -> T {
    panic!("{ON_PURPOSE}")
}

/// With [`apply`](crate::apply), mounts a `fn name() -> Result<()>` as the tests `name::mio` and
/// `name::sim`. The second sweeps 20 seeds, or as many as a `#[seeds(n)]` right below says.
#[macro_export]
macro_rules! on_both {
    (#[seeds($seeds:expr)] $(#[$meta:meta])* fn $name:ident() -> $result:ty $body:block) => {
        $(#[$meta])*
        fn $name() -> $result $body

        mod $name {
            #[test]
            fn mio() {
                $crate::run_on_mio(concat!(module_path!(), "::mio"), super::$name);
            }

            #[::tickwire_sim::test(seeds = $seeds)]
            fn sim(sim: &::tickwire_sim::Sim) -> ::tickwire::Result<()> {
                sim.expect_panic($crate::ON_PURPOSE);
                super::$name()
            }
        }
    };
    ($(#[$meta:meta])* fn $name:ident() -> $result:ty $body:block) => {
        $crate::on_both!(#[seeds(20)] $(#[$meta])* fn $name() -> $result $body);
    };
}

/// As [`on_both`], for a test that measures the real process, and so runs on mio alone.
#[macro_export]
macro_rules! on_mio {
    ($(#[$meta:meta])* fn $name:ident() -> $result:ty $body:block) => {
        #[test]
        $(#[$meta])*
        fn $name() {
            fn body() -> $result $body
            $crate::run_on_mio(concat!(module_path!(), "::", stringify!($name)), body);
        }
    };
}

/// Runs `test` in a process of its own. `path` is that of the calling `#[test]`, crate included.
pub fn run_on_mio(path: &str, test: impl FnOnce() -> Result<()>) {
    if env::var_os(IN_PLACE).is_some() {
        return run_in_place(test);
    }
    let (_crate, name) = path.split_once("::").expect("a test's path starts with its crate");
    let output = Command::new(env::current_exe().expect("the test binary has a path"))
        .args(["--exact", name, "--include-ignored", "--nocapture"])
        .env(IN_PLACE, "1")
        .output()
        .expect("the test binary starts again");
    let stdout = String::from_utf8_lossy(&output.stdout);
    print!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(PASSED), "it failed ({})", output.status);
}

fn run_in_place(test: impl FnOnce() -> Result<()>) {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !info.payload_as_str().is_some_and(|message| message.contains(ON_PURPOSE)) {
            print(info);
            process::exit(101);
        }
    }));
    thread::spawn(|| {
        thread::sleep(2 * PATIENCE);
        panic!("the test has hung");
    });
    test().expect("the test returned an error");
    println!("{PASSED}");
}
