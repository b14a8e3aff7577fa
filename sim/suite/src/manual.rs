//! Compiles and runs the manual's Rust blocks as doctests.

macro_rules! pages {
    ($($page:ident: $file:literal),* $(,)?) => {$(
        #[doc = include_str!(concat!("../../../docs/", $file))]
        mod $page {}
    )*};
}

pages! {
    operations: "operations.md",
    unix_sockets: "unix-sockets.md",
    exploring: "exploring.md",
    simulation: "simulation.md",
    pipelines: "pipelines.md",
    promises_and_tasks: "promises-and-tasks.md",
    timelines: "timelines.md",
}
