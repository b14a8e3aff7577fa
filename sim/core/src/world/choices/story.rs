//! Notes on what was decided in a run, from which a shorter record can be written.

use std::sync::Arc;

use super::{Anchor, CLASSES, Class, Record, Spot, Stream};
use crate::world::storm::Strike;

/// The most preemptions and firings that are noted. A run with more is left to its seed.
const MOST_INTERVENTIONS: usize = 1 << 20;

/// The most decisions of another class that are noted, and so can be shrunk one by one.
const MOST_VALUES: usize = 512;

#[derive(Clone, Debug)]
pub(crate) struct Story {
    /// The run's record, without what the interventions stand for.
    pub(crate) background: Record,
    /// In the order in which they took effect.
    pub(crate) interventions: Vec<Intervention>,
    /// The record that was given, for a run whose interventions are too many to note.
    given: Arc<Record>,
    /// The decisions that were not zero, by their index, of the classes that shrink one by one.
    values: [Vec<(Anchor, u64)>; 2],
    pub(crate) inputs: Vec<Input>,
    /// How many decisions each class made.
    pub(crate) occasions: [u64; CLASSES],
    /// How many pieces of activity chaos could have struck after.
    pub(crate) activity: u64,
    pub(crate) steps: u64,
    /// The run's digest just before its first intervention.
    pub(crate) lead_up: Option<u64>,
    is_complete: bool,
}

/// A fault that chaos drew, a `buggify!` that fired, or a preemption.
#[derive(Clone, Debug)]
pub(crate) struct Intervention {
    pub(crate) spot: Spot,
    pub(crate) what: What,
}

#[derive(Clone, Debug)]
pub(crate) enum What {
    Strike(Box<Strike>),
    Decision(Class, u64),
}

/// A value that the test generated.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) shown: String,
    /// Whether the last of its record's moves changed it.
    pub(crate) moved: bool,
}

/// Which [`Anchor`] a record gives each intervention.
#[derive(Clone, Copy)]
pub(crate) enum By {
    Index,
    Time,
}

impl Story {
    /// The classes whose decisions can be shrunk one by one.
    pub(crate) const VALUED: [Class; 2] = [Class::Workload, Class::Setup];

    pub(super) fn new(record: &Record) -> Self {
        let mut background = record.clone();
        background.strikes.clear();
        for class in [Class::Fault, Class::Preemption, Class::Buggify] {
            background[class] = Stream::default();
        }
        Self {
            background,
            interventions: Vec::new(),
            given: Arc::new(record.clone()),
            values: Default::default(),
            inputs: Vec::new(),
            occasions: [0; CLASSES],
            activity: 0,
            steps: 0,
            lead_up: None,
            is_complete: true,
        }
    }

    pub(super) fn note_decision(&mut self, class: Class, spot: Spot, value: u64) {
        if matches!(class, Class::Preemption | Class::Buggify) {
            self.note(spot, What::Decision(class, value));
        } else if let Some(place) = Self::VALUED.iter().position(|valued| *valued == class)
            && self.values[place].len() <= MOST_VALUES
        {
            self.values[place].push((Anchor::Index(spot.index), value));
        }
    }

    pub(crate) fn note(&mut self, spot: Spot, what: What) {
        self.is_complete &= self.interventions.len() < MOST_INTERVENTIONS;
        if self.is_complete || matches!(what, What::Strike(_)) {
            self.interventions.push(Intervention { spot, what });
        }
    }

    /// The decisions of a class that were not zero, if it is one of [`Self::VALUED`] and they were few.
    pub(crate) fn values(&self, class: Class) -> Option<&[(Anchor, u64)]> {
        let values = &self.values[Self::VALUED.iter().position(|valued| *valued == class)?];
        (values.len() <= MOST_VALUES).then_some(values)
    }

    /// The record that repeats the run. It lists each intervention, unless they were too many.
    pub(crate) fn replay(&self) -> Record {
        if self.is_complete { self.record(By::Index) } else { (*self.given).clone() }
    }

    /// The background with the interventions, as they stand after any editing.
    pub(crate) fn record(&self, by: By) -> Record {
        let mut record = self.background.clone();
        for Intervention { spot, what } in &self.interventions {
            let anchor = match by {
                By::Index => Anchor::Index(spot.index),
                By::Time => Anchor::Time(spot.at, spot.nth),
            };
            match what {
                What::Strike(strike) => record.strikes.push((anchor, (**strike).clone())),
                What::Decision(class, value) => record[*class].edits.push((anchor, *value)),
            }
        }
        record.strikes.sort_by_key(|(anchor, _)| *anchor);
        for class in [Class::Preemption, Class::Buggify] {
            record[class].edits.sort_unstable();
        }
        record
    }

    /// This run's story, with the interventions that `record` lists by index in place of its own.
    pub(crate) fn with_interventions_of(&self, record: &Record) -> Self {
        let strikes = record
            .strikes
            .iter()
            .map(|(anchor, strike)| (*anchor, What::Strike(Box::new(strike.clone()))));
        let decisions = [Class::Preemption, Class::Buggify].into_iter().flat_map(|class| {
            record[class]
                .edits
                .iter()
                .map(move |(anchor, value)| (*anchor, What::Decision(class, *value)))
        });
        let listed = strikes.chain(decisions).filter_map(|(anchor, what)| match anchor {
            Anchor::Index(index) => {
                Some(Intervention { spot: Spot { index, ..Spot::default() }, what })
            }
            Anchor::Time(..) => None,
        });
        Self { interventions: listed.collect(), ..self.clone() }
    }

    /// How many occasions the run had for an intervention like this one.
    pub(crate) fn occasions_for(&self, what: &What) -> u64 {
        match what {
            What::Strike(_) => self.activity,
            What::Decision(class, _) => self.occasions[*class as usize],
        }
    }
}

impl What {
    /// The name of its family or class.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Strike(strike) => strike.family.name(),
            Self::Decision(class, _) => class.name(),
        }
    }

    pub(crate) fn is_preemption(&self) -> bool {
        matches!(self, Self::Decision(Class::Preemption, _))
    }
}
