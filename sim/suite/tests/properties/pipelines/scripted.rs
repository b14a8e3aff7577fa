//! Scripts as real handlers, in a real pipeline.

use std::sync::{Arc, Mutex};

use tickwire::bytes::{Buf, Bytes, BytesMut};
use tickwire::codec::{Codec, Output};
use tickwire::testing::TestChannel;
use tickwire::{Context, Edit, Error, Handler, Pipeline, Receipt, Result};

use super::{Action, Call, Change, Effects, NAMES, Script, Step};

pub(super) struct Real {
    channel: TestChannel<Bytes, Bytes, u32, u32>,
    journal: Journal,
}

#[derive(Clone, Default)]
struct Journal(Arc<Mutex<(Effects, usize)>>);

impl Real {
    pub(super) fn new(scripts: &[Script]) -> Self {
        let journal = Journal::default();
        let channel = TestChannel::new(|p: Pipeline| {
            let p = p.codec(Numbers).handler(FailedEdits(journal.clone()));
            let stages = scripts.iter().cloned().zip(NAMES);
            stages.fold(p, |p, (script, name)| p.handler(journal.handler(script)).named(name))
        });
        Self { channel, journal }
    }

    pub(super) fn take(&mut self, step: Step) -> Effects {
        match step {
            Step::Receive(bytes) => self.channel.receive(bytes.into()),
            Step::Send(message) => self.channel.send(message),
            Step::Resume => self.channel.handle().resume_reading(),
            Step::Edit(change) => {
                let edited = self.channel.handle().edit(self.journal.edit(change));
                self.channel.run();
                let failed = edited.result().expect("the edit is over").is_err();
                self.journal.0.lock().unwrap().0.failed_edits += usize::from(failed);
            }
        }
        let sent = self.channel.take_sent();
        Effects {
            reached_the_application: self.channel.take_forwarded(),
            reached_the_peer: sent.into_iter().map(|mut bytes| bytes.get_u32()).collect(),
            ..std::mem::take(&mut self.journal.0.lock().unwrap().0)
        }
    }
}

impl Journal {
    fn note(&self, call: Call) -> Result<()> {
        self.0.lock().unwrap().0.calls.push(call);
        Ok(())
    }

    fn handler(&self, script: Script) -> Scripted {
        let handlers = &mut self.0.lock().unwrap().1;
        *handlers += 1;
        Scripted { number: *handlers, script, journal: self.clone() }
    }

    fn edit(&self, change: Change) -> Edit {
        let journal = self.clone();
        match change {
            Change::Remove(name) => Edit::remove(name),
            Change::Replace(name, script) => {
                Edit::replace(name, move |p| p.handler(journal.handler(script)).named(name))
            }
            Change::InsertBelow(name, script) => {
                Edit::insert_below(name, move |p| p.handler(journal.handler(script)))
            }
            Change::InsertAbove(name, script) => {
                Edit::insert_above(name, move |p| p.handler(journal.handler(script)))
            }
        }
    }
}

struct Scripted {
    number: usize,
    script: Script,
    journal: Journal,
}

impl Scripted {
    fn act(&mut self, ctx: &mut Context<Self>, inbound: bool, message: u32) {
        for (action, message) in self.script.actions(inbound, message) {
            match action {
                Action::Forward => ctx.forward(message),
                Action::Write => ctx.write(message),
                Action::Send => ctx.send(message),
                Action::Flush => ctx.flush(),
                Action::Pause => ctx.pause_reading(),
                Action::Edit(change) => ctx.edit(self.journal.edit(change)),
            }
        }
    }
}

impl Handler for Scripted {
    type In = u32;
    type Out = u32;

    fn added(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.journal.note(Call::Added(self.number))
    }

    fn read(&mut self, ctx: &mut Context<Self>, message: u32) -> Result<()> {
        self.journal.note(Call::Read(self.number, message)).map(|()| self.act(ctx, true, message))
    }

    fn read_complete(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.journal.note(Call::ReadComplete(self.number))
    }

    fn write(&mut self, ctx: &mut Context<Self>, message: u32, _: Receipt) -> Result<()> {
        self.journal.note(Call::Write(self.number, message)).map(|()| self.act(ctx, false, message))
    }

    fn flush(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.journal.note(Call::Flush(self.number)).map(|()| ctx.flush())
    }

    fn removed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.journal.note(Call::Removed(self.number))
    }
}

/// Takes the errors of edits that name no stage, which would otherwise close the channel.
struct FailedEdits(Journal);

impl Handler for FailedEdits {
    type In = u32;
    type Out = u32;

    fn error(&mut self, _: &mut Context<Self>, _: Error) -> Result<()> {
        self.0.0.lock().unwrap().0.failed_edits += 1;
        Ok(())
    }
}

/// Reads a number from each byte, and writes numbers in four.
struct Numbers;

impl Codec for Numbers {
    type In = u32;
    type Out = u32;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<u32>> {
        Ok(input.try_get_u8().ok().map(u32::from))
    }

    fn encode(&mut self, number: u32, output: &mut Output) -> Result<()> {
        output.put_slice(&number.to_be_bytes());
        Ok(())
    }
}
