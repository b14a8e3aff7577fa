//! Random pipelines of scripted handlers, against a model in which each forward and each write is a
//! plain nested call.

mod nested;
mod scripted;
mod switching;

use proptest::collection::vec;
use proptest::prelude::*;

/// The names of a pipeline's first stages, from the socket. There may be fewer stages.
const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// What a handler does. It picks one list by the message's value.
#[derive(Clone, Debug)]
struct Script {
    on_read: Vec<Vec<Action>>,
    on_write: Vec<Vec<Action>>,
}

#[derive(Clone, Debug)]
enum Action {
    Forward,
    Write,
    Send,
    Flush,
    Pause,
    /// Asked for only the first time, so that a pipeline stays small.
    Edit(Change),
}

#[derive(Clone, Debug)]
enum Change {
    Remove(&'static str),
    /// The new stage takes the old one's name.
    Replace(&'static str, Script),
    InsertBelow(&'static str, Script),
    InsertAbove(&'static str, Script),
}

/// What the peer and the application do.
#[derive(Clone, Debug)]
enum Step {
    /// One batch, with a frame in each byte.
    Receive(Vec<u8>),
    Send(u32),
    Resume,
    Edit(Change),
}

/// A callback, with the number of its handler. Handlers are numbered as they are added.
#[derive(Clone, Debug, PartialEq)]
enum Call {
    Added(usize),
    Read(usize, u32),
    ReadComplete(usize),
    Write(usize, u32),
    Flush(usize),
    Removed(usize),
}

/// What one step led to.
#[derive(Debug, Default, PartialEq)]
struct Effects {
    calls: Vec<Call>,
    reached_the_application: Vec<u32>,
    reached_the_peer: Vec<u32>,
    failed_edits: usize,
}

impl Script {
    /// The actions for `message`, each with a message of its own that shows where it came from.
    fn actions(&mut self, inbound: bool, message: u32) -> Vec<(Action, u32)> {
        let lists = if inbound { &mut self.on_read } else { &mut self.on_write };
        let choice = message as usize % lists.len();
        let made = (0..).map(|nth| message.wrapping_mul(7).wrapping_add(nth));
        let actions = lists[choice].iter().cloned().zip(made).collect();
        lists[choice].retain(|action| !matches!(action, Action::Edit(_)));
        actions
    }
}

fn script(edits: Option<BoxedStrategy<Change>>) -> impl Strategy<Value = Script> {
    let rare = match edits {
        Some(edits) => {
            prop_oneof![1 => Just(Action::Pause), 5 => edits.prop_map(Action::Edit)].boxed()
        }
        None => Just(Action::Pause).boxed(),
    };
    let outbound = prop_oneof![
        6 => Just(Action::Write),
        2 => Just(Action::Send),
        2 => Just(Action::Flush),
        1 => rare.clone(),
    ];
    let inbound = prop_oneof![4 => Just(Action::Forward), 3 => outbound.clone(), 1 => rare];
    (vec(vec(inbound, 1..5), 1..3), vec(vec(outbound, 1..3), 1..3))
        .prop_map(|(on_read, on_write)| Script { on_read, on_write })
}

fn change() -> BoxedStrategy<Change> {
    let change = |(kind, name, script)| match kind {
        0 => Change::Remove(name),
        1 => Change::Replace(name, script),
        2 => Change::InsertBelow(name, script),
        _ => Change::InsertAbove(name, script),
    };
    (0..4, prop::sample::select(&NAMES[..]), script(None)).prop_map(change).boxed()
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => vec(any::<u8>(), 1..4).prop_map(Step::Receive),
        1 => (0..100u32).prop_map(Step::Send),
        2 => Just(Step::Resume),
        1 => change().prop_map(Step::Edit),
    ]
}

proptest! {
    #![proptest_config(crate::cases(600))]

    #[test]
    fn callbacks_come_in_the_order_of_nested_calls(
        scripts in vec(script(Some(change())), 1..=NAMES.len()),
        steps in vec(step(), 1..8),
    ) {
        let (mut real, mut model) = (scripted::Real::new(&scripts), nested::Model::new(&scripts));
        // How many waiting reads share a batch is the loop's own business.
        for step in steps {
            if !(matches!(step, Step::Receive(_)) && model.has_a_read_waiting()) {
                prop_assert_eq!(real.take(step.clone()), model.take(step.clone()), "at {:?}", step);
            }
        }
    }
}
