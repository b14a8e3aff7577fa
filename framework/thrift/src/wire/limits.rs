//! The bounds on what a peer can make a decoder do.

/// What any message may take in memory, however short it is.
const MEMORY_ALLOWANCE: usize = 1 << 20;

/// Bounds on a message, in both directions. The first three defaults are Apache Thrift's.
///
/// ```
/// # use tickwire_thrift::wire::Limits;
/// let limits = Limits { max_frame: 64 << 20, ..Limits::default() };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The longest frame of the framed transport: 16,384,000 bytes.
    pub max_frame: usize,
    /// The longest message on any transport: 100 MiB.
    pub max_message: usize,
    /// How deep structs and containers may nest: 64. Each level takes room on the stack.
    pub max_depth: usize,
    /// How many bytes of memory a decoded value may take, beyond its first MiB, for each byte of
    /// its encoding: 128. An empty struct is one byte on the wire, whatever its size in memory.
    pub max_expansion: usize,
}

impl Limits {
    /// The defaults, as a constant.
    pub const DEFAULT: Self =
        Self { max_frame: 16_384_000, max_message: 100 << 20, max_depth: 64, max_expansion: 128 };

    #[inline]
    pub(super) fn memory_for(&self, encoded: usize) -> usize {
        encoded.saturating_mul(self.max_expansion).saturating_add(MEMORY_ALLOWANCE)
    }

    #[inline]
    pub(super) fn check_message(&self, length: usize) -> tickwire::Result<()> {
        if length > self.max_message { Err(self.message_too_long(length)) } else { Ok(()) }
    }

    #[cold]
    fn message_too_long(&self, length: usize) -> tickwire::Error {
        let limit = self.max_message;
        exceeded(format!(
            "a message of at least {length} bytes exceeds the limit of {limit} (max_message)"
        ))
    }

    #[cold]
    pub(super) fn too_deep(&self) -> tickwire::Error {
        exceeded(format!("values nest deeper than the limit of {} (max_depth)", self.max_depth))
    }

    #[cold]
    pub(super) fn too_much_memory(&self, encoded: usize) -> tickwire::Error {
        exceeded(format!(
            "{encoded} bytes would decode to more than {} bytes of memory (max_expansion)",
            self.memory_for(encoded)
        ))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

fn exceeded(message: String) -> tickwire::Error {
    tickwire::Error::new(tickwire::ErrorKind::FrameTooLong, message)
}
