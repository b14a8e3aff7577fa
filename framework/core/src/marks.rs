//! Marks in a program's code that steer a simulation, and do nothing in production.

/// Whether to take a rare but legal path here. It is always false in production.
///
/// In a simulated run each site is enabled one time in four, and then fires one time in four. A
/// firing counts as a fault: reports name it, and shrinking takes it out if it is not needed.
///
/// ```
/// # let waiting = 100;
/// let batch = if tickwire::buggify!("a batch of one") { 1 } else { waiting };
/// assert_eq!(batch, waiting);
/// ```
#[macro_export]
macro_rules! buggify {
    ($name:literal $(,)?) => {{
        static MARK: $crate::platform::Mark = $crate::mark_here!($name);
        MARK.fires()
    }};
}

/// Marks a state that a sweep ought to reach. Its summary lists the marks that no seed reached.
///
/// As with `debug_assert!`, the condition is not evaluated in production.
///
/// ```
/// # let (retries, queue) = (0, [1, 2]);
/// tickwire::sometimes!(retries > 2, "a request is retried three times");
/// if queue.is_empty() {
///     tickwire::sometimes!("the queue runs dry");
/// }
/// ```
#[macro_export]
macro_rules! sometimes {
    ($name:literal $(,)?) => {
        $crate::sometimes!(true, $name)
    };
    ($condition:expr, $name:literal $(,)?) => {{
        static MARK: $crate::platform::Mark = $crate::mark_here!($name);
        $crate::platform::register!($crate::platform::Goal(&MARK));
        if $crate::platform::is_entered() && $condition {
            MARK.reach();
        }
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! mark_here {
    ($name:literal) => {
        $crate::platform::Mark {
            name: $name,
            module: ::core::module_path!(),
            file: ::core::file!(),
            line: ::core::line!(),
        }
    };
}
