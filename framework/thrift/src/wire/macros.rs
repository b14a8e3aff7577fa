//! The trait implementations of generated types. As macros they are written once, and a generated
//! file holds little but the definitions that people read.
//!
//! Each path here is absolute, since an IDL may define `Result`, `Option` or `Default`.

/// Implements `Encode` and `Decode` for a struct that is `Default`. Each field has its id and
/// `required`, `optional` (an `Option`) or `field` (always written; if absent, left at its default).
/// `heap N` is what the defaults allocate.
#[doc(hidden)]
#[macro_export]
macro_rules! thrift_struct {
    ($name:ident $(heap $heap:literal)? { $($id:literal: $mode:ident $field:ident),* $(,)? }) => {
        impl $crate::wire::Encode for $name {
            const TYPE: $crate::wire::Type = $crate::wire::Type::Struct;

            fn encode<F: $crate::wire::Format>(&self, writer: &mut $crate::wire::Writer<F>) {
                writer.write_struct(|_fields| {
                    $($crate::thrift_struct!(@write $mode _fields $id, &self.$field);)*
                });
            }
        }

        impl $crate::wire::DecodeFields for $name {
            fn decode_fields<F: $crate::wire::Format>(
                &mut self,
                reader: &mut $crate::wire::Reader<'_, F>,
            ) -> $crate::wire::Result<()> {
                $(reader.charge($heap)?;)?
                $($crate::thrift_struct!(@declare $mode $field);)*
                let names = &[$(($id, ::std::stringify!($field))),*];
                reader.read_struct(::std::stringify!($name), names, |reader, id, ty| match id {
                    $($id => $crate::thrift_struct!(@read $mode reader ty $field &mut self.$field),)*
                    _ => reader.skip(ty),
                })?;
                $($crate::thrift_struct!(@check $mode reader $name $id $field);)*
                ::std::result::Result::Ok(())
            }
        }
    };

    (@write optional $fields:ident $id:literal, $value:expr) => { $fields.optional($id, $value) };
    (@write $mode:ident $fields:ident $id:literal, $value:expr) => { $fields.field($id, $value) };

    (@declare required $seen:ident) => { let mut $seen = false; };
    (@declare $mode:ident $seen:ident) => {};

    (@read required $reader:ident $ty:ident $seen:ident $slot:expr) => {
        $reader.required($ty, $slot, &mut $seen)
    };
    (@read $mode:ident $reader:ident $ty:ident $seen:ident $slot:expr) => { $reader.$mode($ty, $slot) };

    (@check required $reader:ident $name:ident $id:literal $seen:ident) => {
        if !$seen {
            let missing = $reader.missing(::std::stringify!($name), $id, ::std::stringify!($seen));
            return ::std::result::Result::Err(missing);
        }
    };
    (@check $mode:ident $reader:ident $name:ident $id:literal $seen:ident) => {};
}

/// Implements `Encode` and `Decode` for an enum that is `Default`, of the given variants and
/// `Unrecognized(UnrecognizedField)`.
#[doc(hidden)]
#[macro_export]
macro_rules! thrift_union {
    ($name:ident { $($id:literal: $variant:ident),* $(,)? }) => {
        impl $crate::wire::Encode for $name {
            const TYPE: $crate::wire::Type = $crate::wire::Type::Struct;

            fn encode<F: $crate::wire::Format>(&self, writer: &mut $crate::wire::Writer<F>) {
                writer.write_struct(|fields| match self {
                    $(Self::$variant(value) => fields.field($id, value),)*
                    Self::Unrecognized(field) => fields.unrecognized(field),
                });
            }
        }

        impl $crate::wire::DecodeFields for $name {
            fn decode_fields<F: $crate::wire::Format>(
                &mut self,
                reader: &mut $crate::wire::Reader<'_, F>,
            ) -> $crate::wire::Result<()> {
                let names = &[$(($id, ::std::stringify!($variant))),*];
                let names = (::std::stringify!($name), &names[..]);
                reader.read_union(names, (self, Self::Unrecognized), |_reader, _slot, id, _ty| match id {
                    $($id => _reader.variant(_ty, _slot, Self::$variant, |union| match union {
                        Self::$variant(value) => ::std::option::Option::Some(value),
                        _ => ::std::option::Option::None,
                    }),)*
                    _ => ::std::result::Result::Ok(false),
                })
            }
        }
    };
}

/// Gives an enum of the given variants and `Unrecognized(i32)` its numbers, names and codec.
#[doc(hidden)]
#[macro_export]
macro_rules! thrift_enum {
    ($name:ident { $($variant:ident = $number:literal $text:literal),* $(,)? }) => {
        impl $name {
            /// Every value that the IDL names, in its order.
            pub const VALUES: &'static [Self] = &[$(Self::$variant),*];

            /// Its number on the wire.
            pub const fn number(self) -> i32 {
                match self {
                    $(Self::$variant => $number,)*
                    Self::Unrecognized(number) => number,
                }
            }

            /// Its name in the IDL, if it has one.
            pub const fn name(self) -> ::std::option::Option<&'static str> {
                match self {
                    $(Self::$variant => ::std::option::Option::Some($text),)*
                    Self::Unrecognized(_) => ::std::option::Option::None,
                }
            }

            /// The value with this name in the IDL.
            pub fn from_name(name: &str) -> ::std::option::Option<Self> {
                Self::VALUES.iter().copied().find(|value| value.name().is_some_and(|own| own == name))
            }
        }

        impl ::std::default::Default for $name {
            /// Number 0, whether or not the IDL names it.
            fn default() -> Self {
                ::std::convert::From::from(0)
            }
        }

        impl ::std::convert::From<i32> for $name {
            fn from(number: i32) -> Self {
                match number {
                    $($number => Self::$variant,)*
                    _ => Self::Unrecognized(number),
                }
            }
        }

        impl ::std::convert::From<$name> for i32 {
            fn from(value: $name) -> Self {
                value.number()
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                match self.name() {
                    ::std::option::Option::Some(name) => f.pad(name),
                    ::std::option::Option::None => ::std::fmt::Display::fmt(&self.number(), f),
                }
            }
        }

        $crate::total_order!($name, |a, b| {
            let key = |value: &Self| (value.number(), value.name());
            ::std::cmp::Ord::cmp(&key(a), &key(b))
        });

        impl $crate::wire::Encode for $name {
            const TYPE: $crate::wire::Type = $crate::wire::Type::I32;

            #[inline]
            fn encode<F: $crate::wire::Format>(&self, writer: &mut $crate::wire::Writer<F>) {
                $crate::wire::Encode::encode(&self.number(), writer);
            }
        }

        impl $crate::wire::Decode for $name {
            #[inline]
            fn decode<F: $crate::wire::Format>(
                reader: &mut $crate::wire::Reader<'_, F>,
            ) -> $crate::wire::Result<Self> {
                <i32 as $crate::wire::Decode>::decode(reader).map(::std::convert::From::from)
            }
        }
    };
}

/// Makes an exception an `Error`, which displays with all of its fields.
#[doc(hidden)]
#[macro_export]
macro_rules! thrift_exception {
    ($name:ident) => {
        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                ::std::fmt::Debug::fmt(self, f)
            }
        }

        impl ::std::error::Error for $name {}
    };
}

/// Implements `TotalOrder`, `Ord` and `PartialOrd`: by a struct's fields, a union's variants or a
/// comparison. `eq NAME` adds `Eq` and `PartialEq` to match.
#[doc(hidden)]
#[macro_export]
macro_rules! total_order {
    (struct $name:ident { $($field:ident),* }) => {
        $crate::total_order!($name, |_a, _b| ::std::cmp::Ordering::Equal
            $(.then_with(|| $crate::wire::TotalOrder::order(&_a.$field, &_b.$field)))*);
    };

    (union $name:ident { $($variant:ident),* }) => {
        $crate::total_order!($name, |a, b| match (a, b) {
            $(
                (Self::$variant(a), Self::$variant(b)) => $crate::wire::TotalOrder::order(a, b),
                (Self::$variant(_), _) => ::std::cmp::Ordering::Less,
                (_, Self::$variant(_)) => ::std::cmp::Ordering::Greater,
            )*
            (Self::Unrecognized(a), Self::Unrecognized(b)) => ::std::cmp::Ord::cmp(a, b),
        });
    };

    (eq $name:ident) => {
        impl ::std::cmp::Eq for $name {}

        impl ::std::cmp::PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                $crate::wire::TotalOrder::order(self, other).is_eq()
            }
        }
    };

    ($name:ident, |$a:ident, $b:ident| $order:expr) => {
        impl $crate::wire::TotalOrder for $name {
            fn order(&self, $b: &Self) -> ::std::cmp::Ordering {
                let $a = self;
                $order
            }
        }

        impl ::std::cmp::Ord for $name {
            fn cmp(&self, other: &Self) -> ::std::cmp::Ordering {
                $crate::wire::TotalOrder::order(self, other)
            }
        }

        impl ::std::cmp::PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> ::std::option::Option<::std::cmp::Ordering> {
                ::std::option::Option::Some(::std::cmp::Ord::cmp(self, other))
            }
        }
    };
}
