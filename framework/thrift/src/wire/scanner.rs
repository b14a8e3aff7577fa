//! Walks over values without decoding them: to skip one, or to find where an unframed message ends.

use tickwire::{ErrorKind, Result};

use super::binary::Binary;
use super::compact::Compact;
use super::input::Input;
use super::{Format, Limits, Protocol, Type};

/// Finds the end of each message in an unframed stream. It goes on from where it stopped, so its
/// time is linear however the bytes are split, and it keeps nothing but one entry for each level.
///
/// ```
/// use tickwire_thrift::wire::{Limits, Protocol, Scanner};
///
/// let mut scanner = Scanner::new(Protocol::Compact, Limits::default());
/// let stream = b"\x82\x21\x07\x04ping\0\x82";
/// assert_eq!(scanner.scan(&stream[..6])?, None);
/// assert_eq!(scanner.scan(stream)?, Some(9));
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Debug)]
pub struct Scanner {
    protocol: Protocol,
    limits: Limits,
    /// How much of the message has been walked. Zero until its header is whole.
    position: usize,
    walk: Walk,
}

impl Scanner {
    /// A scanner at the start of a message.
    pub fn new(protocol: Protocol, limits: Limits) -> Self {
        Self { protocol, limits, position: 0, walk: Walk::default() }
    }

    /// Returns the length of the message at the front of `stream` once all of it is there, and
    /// then expects the next one at the front. Until then each call must be given the same bytes
    /// and any new ones. After an error, the stream has no boundary to go on from.
    pub fn scan(&mut self, stream: &[u8]) -> Result<Option<usize>> {
        if stream.len() <= self.position {
            return Ok(None);
        }
        let walked = match self.protocol {
            Protocol::Binary => self.resume::<Binary>(stream),
            Protocol::Compact => self.resume::<Compact>(stream),
        };
        match walked {
            Ok(()) => {
                self.limits.check_message(self.position)?;
                Ok(Some(std::mem::take(&mut self.position)))
            }
            Err(error) if error.kind() == ErrorKind::TruncatedFrame => {
                let least = self.position.saturating_add(self.walk.promised).max(stream.len() + 1);
                self.limits.check_message(least).map(|()| None)
            }
            Err(error) => Err(error),
        }
    }

    fn resume<F: Format>(&mut self, stream: &[u8]) -> Result<()> {
        let mut input = Input::new(&stream[self.position..]);
        if self.position == 0 {
            F::read_message(&mut input)?;
            self.walk.next = Some(Type::Struct);
        }
        let walked = self.walk.run::<F>(&mut input, self.limits.max_depth, &self.limits);
        self.position = stream.len() - input.rest.len();
        walked
    }
}

/// Passes over one value, in which `depth` more levels may open.
pub(super) fn skip<F: Format>(
    input: &mut Input<'_>,
    ty: Type,
    depth: usize,
    limits: &Limits,
) -> Result<()> {
    Walk { next: Some(ty), ..Walk::default() }.run::<F>(input, depth, limits)
}

#[derive(Debug, Default)]
struct Walk {
    /// The value that the input starts with, if it is at one.
    next: Option<Type>,
    open: Vec<Open>,
    /// The fewest bytes that the last length or count has announced, from the point reached.
    promised: usize,
}

#[derive(Debug)]
enum Open {
    Struct {
        last: i16,
    },
    /// `left` counts a map's keys and values apart, and its parity picks from `types`.
    Container {
        types: [Type; 2],
        left: usize,
    },
}

impl Walk {
    /// Walks to the end of the value. After an error, `input` is where the failed step began.
    fn run<F: Format>(
        &mut self,
        input: &mut Input<'_>,
        depth: usize,
        limits: &Limits,
    ) -> Result<()> {
        while self.next.is_some() || !self.open.is_empty() {
            let before = input.rest;
            self.promised = 0;
            self.step::<F>(input, limits).inspect_err(|_| input.rest = before)?;
            if self.open.len() > depth {
                return Err(limits.too_deep());
            }
        }
        Ok(())
    }

    /// Passes one header or scalar, or changes nothing.
    #[inline]
    fn step<F: Format>(&mut self, input: &mut Input<'_>, limits: &Limits) -> Result<()> {
        if let Some(ty) = self.next {
            self.value::<F>(input, ty, limits)?;
            self.next = None;
            return Ok(());
        }
        match self.open.last_mut() {
            Some(Open::Struct { last }) => {
                if let Some((id, ty)) = F::read_field(input, *last)? {
                    // A compact bool's header is all of it.
                    self.next = input.pending_bool.take().is_none().then_some(ty);
                    *last = id;
                    return Ok(());
                }
            }
            Some(Open::Container { types, left: left @ 1.. }) => {
                self.next = Some(types[*left % 2]);
                *left -= 1;
                return Ok(());
            }
            _ => {}
        }
        self.open.pop();
        Ok(())
    }

    #[inline]
    fn value<F: Format>(&mut self, input: &mut Input<'_>, ty: Type, limits: &Limits) -> Result<()> {
        let (types, left) = match ty {
            Type::Bool => return F::read_bool(input).map(drop),
            Type::I16 => return F::read_i16(input).map(drop),
            Type::I32 => return F::read_i32(input).map(drop),
            Type::I64 => return F::read_i64(input).map(drop),
            Type::I8 | Type::Double | Type::Uuid => return input.take(F::least_size(ty)).map(drop),
            Type::String => {
                self.promised = F::read_length(input)?;
                return input.take(self.promised).map(drop);
            }
            Type::Struct => {
                self.open.push(Open::Struct { last: 0 });
                return Ok(());
            }
            Type::List | Type::Set => F::read_list(input).map(|(ty, count)| ([ty; 2], count))?,
            Type::Map => F::read_map(input).map(|(entry, count)| (entry, 2 * count))?,
        };
        let pair = F::least_size(types[0]) + F::least_size(types[1]);
        limits.check_message(left.saturating_mul(pair) / 2)?;
        self.open.push(Open::Container { types, left });
        Ok(())
    }
}
