//! The parts of a generated service that nobody needs to read.
//!
//! Each path here is absolute, since an IDL may define `Result`, `Option` or `From`.

/// Gives a processor its constructors. A function's line is its Rust and IDL names, whether it is
/// oneway, the id of its only exception or else 0, and its arguments.
#[doc(hidden)]
#[macro_export]
macro_rules! thrift_processor {
    ($name:ident $service:literal $plain:ident $later:ident $(extends $parent:ty)? {
        $($function:ident $text:literal $oneway:literal $throws:literal
            ($($id:literal: $mode:ident $argument:ident $(= $default:expr)?),*)),*
    }) => {
        impl $name {
            /// Serves a handler whose methods answer before they return, and may block.
            pub fn new(handler: impl $plain) -> Self {
                Self::from_arc(::std::sync::Arc::new(handler))
            }

            /// As [`new`](Self::new), with a handler that others hold too.
            pub fn from_arc<__H: $plain + ?::std::marker::Sized>(_handler: ::std::sync::Arc<__H>) -> Self {
                #[allow(unused_mut)]
                let mut processor = $crate::thrift_processor!(@base from_arc _handler $($parent)?);
                $(processor.add::<$throws, _, _, _, _>(
                    &$crate::Method { service: $service, name: $text, oneway: $oneway },
                    &_handler,
                    |handler, request, $crate::thrift_processor!(@list $($id $argument)*)| {
                        <__H as $plain>::$function(handler, request $(,
                            $crate::thrift_processor!(@take $mode $id $argument $($default)?))*)
                    },
                );)*
                Self(processor)
            }

            /// Serves a handler whose methods are `async`, and must not block.
            pub fn new_async(handler: impl $later) -> Self {
                Self::from_arc_async(::std::sync::Arc::new(handler))
            }

            /// As [`new_async`](Self::new_async), with a handler that others hold too.
            pub fn from_arc_async<__H: $later>(_handler: ::std::sync::Arc<__H>) -> Self {
                #[allow(unused_mut)]
                let mut processor = $crate::thrift_processor!(@base from_arc_async _handler $($parent)?);
                $(processor.add_async::<$throws, _, _, _, _, _>(
                    &$crate::Method { service: $service, name: $text, oneway: $oneway },
                    &_handler,
                    |handler, request, $crate::thrift_processor!(@list $($id $argument)*)| async move {
                        <__H as $later>::$function(&handler, &request $(,
                            $crate::thrift_processor!(@take $mode $id $argument $($default)?))*).await
                    },
                );)*
                Self(processor)
            }
        }

        impl ::std::convert::From<$name> for $crate::Processor {
            fn from(processor: $name) -> Self {
                processor.0
            }
        }
    };

    (@base $from:ident $handler:ident) => { <$crate::Processor as ::std::default::Default>::default() };
    (@base $from:ident $handler:ident $parent:ty) => {
        <$crate::Processor as ::std::convert::From<_>>::from(<$parent>::$from(::std::sync::Arc::clone(&$handler)))
    };

    (@list) => { () };
    (@list $id:literal $argument:ident $($rest:tt)*) => {
        $crate::body::Argument::<$id, _, _>($argument, $crate::thrift_processor!(@list $($rest)*))
    };

    (@take optional $id:literal $argument:ident) => { $argument };
    (@take optional $id:literal $argument:ident $default:expr) => { $argument.or_else(|| $default) };
    (@take field $id:literal $argument:ident) => { $argument.unwrap_or_default() };
    (@take field $id:literal $argument:ident $default:expr) => { $argument.unwrap_or_else(|| $default) };
    (@take required $id:literal $argument:ident) => {
        $argument.ok_or_else(|| $crate::body::missing_argument($id, ::std::stringify!($argument)))?
    };
}

/// Gives a client its conversions. One that extends another dereferences to it.
#[doc(hidden)]
#[macro_export]
macro_rules! thrift_client {
    ($name:ident $(extends $parent:ty)?) => {
        impl ::std::convert::From<$crate::Client> for $name {
            fn from(client: $crate::Client) -> Self {
                Self(::std::clone::Clone::clone(&client) $(, <$parent as ::std::convert::From<_>>::from(client))?)
            }
        }

        impl ::std::convert::AsRef<$crate::Client> for $name {
            fn as_ref(&self) -> &$crate::Client {
                &self.0
            }
        }

        $(impl ::std::ops::Deref for $name {
            type Target = $parent;

            fn deref(&self) -> &$parent {
                &self.1
            }
        })?
    };
}

/// The body of a client's method. Its parts are those of a line of `thrift_processor`.
#[doc(hidden)]
#[macro_export]
macro_rules! thrift_call {
    ($client:expr, $service:literal $text:literal $oneway:literal $throws:literal
        ($($id:literal: $mode:ident $argument:ident),*)) => {
        $client.call::<$throws, _, _, _>(
            &$crate::Method { service: $service, name: $text, oneway: $oneway },
            $crate::thrift_call!(@list $($id $mode $argument)*),
        )
    };

    (@list) => { () };
    (@list $id:literal optional $argument:ident $($rest:tt)*) => {
        $crate::body::Argument::<$id, _, _>($argument, $crate::thrift_call!(@list $($rest)*))
    };
    (@list $id:literal $mode:ident $argument:ident $($rest:tt)*) => {
        $crate::body::Argument::<$id, _, _>(
            ::std::option::Option::Some($argument),
            $crate::thrift_call!(@list $($rest)*),
        )
    };
}

/// Makes an enum of exceptions an error that a function can throw. A variant that is followed by
/// its type can be made from that.
#[doc(hidden)]
#[macro_export]
macro_rules! thrift_throws {
    ($name:ident { $($id:literal: $variant:ident $(($exception:ty))?),* }) => {
        impl $crate::body::Throws<0> for $name {
            fn write<__F: $crate::wire::Format>(&self, fields: &mut $crate::wire::FieldWriter<'_, __F>) {
                match self {
                    $(Self::$variant(exception) => fields.field($id, exception),)*
                }
            }

            fn read<__F: $crate::wire::Format>(
                from: &mut $crate::wire::Reader<'_, __F>,
                id: i16,
                ty: $crate::wire::Type,
                slot: &mut ::std::option::Option<Self>,
            ) -> $crate::body::Read {
                match id {
                    $($id => $crate::body::read_variant(from, ty, slot, Self::$variant),)*
                    _ => from.skip(ty),
                }
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                match self {
                    $(Self::$variant(exception) => ::std::fmt::Display::fmt(exception, f),)*
                }
            }
        }

        impl ::std::error::Error for $name {}

        $($(impl ::std::convert::From<$exception> for $name {
            fn from(exception: $exception) -> Self {
                Self::$variant(exception)
            }
        })?)*
    };
}
