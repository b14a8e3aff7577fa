//! The bottom of a pipeline under test: queues in place of a socket.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::{Core, Phase, Receipt, Transport};
use crate::pipeline::{Command, Down, Event, Inbound};

/// What the test and the transport share.
pub(crate) struct Wire<In, Out> {
    pub(crate) arriving: VecDeque<Inbound<In>>,
    pub(crate) sent: Vec<Out>,
}

pub(crate) struct Recorder<In, Out> {
    pub(crate) wire: Rc<RefCell<Wire<In, Out>>>,
    unflushed: Vec<(Out, Receipt)>,
}

impl<In, Out> Recorder<In, Out> {
    pub(crate) fn new() -> Self {
        let wire = Wire { arriving: VecDeque::new(), sent: Vec::new() };
        Self { wire: Rc::new(RefCell::new(wire)), unflushed: Vec::new() }
    }
}

impl<In, Out> Down<Out> for Recorder<In, Out> {
    fn write(&mut self, core: &mut Core, message: Out, receipt: Receipt) {
        match core.output_shut {
            true => core.refuse_write(receipt),
            false => self.unflushed.push((message, receipt)),
        }
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        if matches!(command, Command::Relieve | Command::Probe | Command::EndInput)
            || core.phase == Phase::Closed
        {
            return;
        }
        for (message, receipt) in self.unflushed.drain(..) {
            self.wire.borrow_mut().sent.push(message);
            core.note_write();
            receipt.complete(Ok(()));
        }
        match command {
            Command::Close => core.terminate(None),
            Command::ShutdownOutput => core.shut_output(),
            Command::StartTls => core.refuse_tls(),
            _ => {}
        }
    }
}

impl<In: 'static, Out: 'static> Transport for Recorder<In, Out> {
    type In = In;
    type Out = Out;

    fn receive(&mut self, core: &mut Core) -> Option<Inbound<In>> {
        match self.wire.borrow_mut().arriving.pop_front()? {
            Inbound::Event(Event::Error(failure)) => {
                core.terminate(Some(failure));
                None
            }
            input => {
                core.note_read();
                Some(input)
            }
        }
    }

    fn has_work(&self, core: &Core) -> bool {
        core.wants_input() && !self.wire.borrow().arriving.is_empty()
    }

    fn close(&mut self, core: &Core) {
        self.unflushed.drain(..).for_each(|(_, receipt)| receipt.complete(Err(core.refusal())));
    }
}
