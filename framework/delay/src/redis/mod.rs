//! The redis store.

use tickwire::{EventLoopGroup, Promise};

use crate::backend::Backend;

pub(crate) fn open(group: &EventLoopGroup, _url: &str) -> Promise<Box<dyn Backend>> {
    group.next().completed(Err(crate::limits::invalid("this store is not built yet")))
}
