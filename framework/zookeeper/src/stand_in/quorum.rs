//! Who leads, as far as one server can tell from the signals that reach it.

use std::time::Duration;

use tickwire::time::Instant;

#[derive(Default)]
pub(super) struct Term {
    pub(super) leader: Option<usize>,
    number: u64,
}

pub(super) struct Quorum {
    me: usize,
    /// After this much silence a server counts as gone.
    patience: Duration,
    /// When each server was last heard, and whether it then had no leader.
    signals: Vec<Option<(Instant, bool)>>,
    /// The number of the term in which this server is serving.
    serving: Option<u64>,
    pub(super) is_leading: bool,
}

impl Term {
    pub(super) fn pass_to(&mut self, leader: Option<usize>) {
        *self = Self { leader, number: self.number + 1 };
    }
}

impl Quorum {
    pub(super) fn new(me: usize, servers: usize, tick: Duration) -> Self {
        let (patience, signals) = (tick.saturating_mul(6), vec![None; servers]);
        Self { me, patience, signals, serving: None, is_leading: false }
    }

    pub(super) fn is_serving(&self) -> bool {
        self.serving.is_some()
    }

    /// What this server tells the others.
    pub(super) fn signal(&self) -> [u8; 2] {
        [self.me as u8, u8::from(!self.is_serving())]
    }

    pub(super) fn hear(&mut self, signal: &[u8], now: Instant) {
        if let [sender, is_adrift] = signal
            && let Some(last) = self.signals.get_mut(usize::from(*sender))
        {
            *last = Some((now, *is_adrift != 0));
        }
    }

    /// Resigns, stands or follows, as the signals allow. True if its part has changed.
    pub(super) fn review(&mut self, term: &mut Term, now: Instant) -> bool {
        let is_adrift = |server: usize| match self.signals[server] {
            _ if server == self.me => Some(true),
            last => last.filter(|(at, _)| now - *at < self.patience).map(|(_, adrift)| adrift),
        };
        let heard = || (0..self.signals.len()).filter_map(is_adrift);
        let majority = self.signals.len() / 2 + 1;
        let is_restarted = self.serving != Some(term.number);
        if term.leader == Some(self.me) && (is_restarted || heard().count() < majority) {
            term.pass_to(None);
        }
        let is_led = |term: &Term| term.leader.and_then(is_adrift).is_some();
        if !is_led(term) && heard().filter(|adrift| *adrift).count() >= majority {
            term.pass_to(Some(self.me));
        }
        let serving = is_led(term).then_some(term.number);
        self.is_leading = term.leader == Some(self.me);
        std::mem::replace(&mut self.serving, serving) != serving
    }
}
