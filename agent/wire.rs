//! The encoding of frames: a length, a tag, then the fields in order.
//!
//! The agent can use the standard library only, so both sides use this in place of serde.

use std::net::SocketAddrV4;

/// No frame is longer. Files and output travel in smaller pieces.
pub const MAX_FRAME: usize = 40 << 20;

/// A value that can be sent in a frame.
pub trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);

    /// Takes a value from the front of `bytes`; `None` if they are malformed.
    fn take(bytes: &mut &[u8]) -> Option<Self>;

    /// The value as one frame, with its length in front.
    fn frame(&self) -> Vec<u8> {
        let mut out = vec![0; 4];
        self.put(&mut out);
        let length = (out.len() - 4) as u32;
        out[..4].copy_from_slice(&length.to_be_bytes());
        out
    }

    /// Decodes a frame's body, which has to be exactly one value.
    fn decode(mut body: &[u8]) -> Option<Self> {
        let value = Self::take(&mut body)?;
        body.is_empty().then_some(value)
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend(self.to_be_bytes());
            }
            fn take(bytes: &mut &[u8]) -> Option<Self> {
                let (number, rest) = bytes.split_first_chunk()?;
                *bytes = rest;
                Some(Self::from_be_bytes(*number))
            }
        }
    )*};
}
numbers!(u16, u32, u64, i32);

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off_first().map(|byte| *byte != 0)
    }
}

impl Wire for Vec<u8> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        out.extend(self);
    }
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let length = u32::take(bytes)? as usize;
        bytes.split_off(..length).map(<[u8]>::to_vec)
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        out.extend(self.as_bytes());
    }
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Wire::take(bytes)?).ok()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        for item in self {
            item.put(out);
        }
    }
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        (0..u32::take(bytes)?).map(|_| T::take(bytes)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        if bool::take(bytes)? {
            T::take(bytes).map(Some)
        } else {
            Some(None)
        }
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::take(bytes)?, B::take(bytes)?))
    }
}

impl Wire for SocketAddrV4 {
    fn put(&self, out: &mut Vec<u8>) {
        (self.ip().to_bits(), self.port()).put(out);
    }
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self::new(u32::take(bytes)?.into(), u16::take(bytes)?))
    }
}

/// Declares a struct, or an enum with numbered variants, together with its encoding.
macro_rules! wire {
    ($(#[$meta:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }
            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Wire::take(bytes)?,)* })
            }
        }
    };
    ($(#[$meta:meta])* enum $name:ident {
        $($(#[$doc:meta])* $tag:literal => $variant:ident $({ $($field:ident: $type:ty),* })?,)*
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant $({ $($field: $type),* })?,)* }

        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $({ $($field),* })? => {
                        out.push($tag);
                        $($($field.put(out);)*)?
                    }
                )*}
            }
            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(match bytes.split_off_first()? {
                    $($tag => Self::$variant $({ $($field: Wire::take(bytes)?),* })?,)*
                    _ => return None,
                })
            }
        }
    };
}
pub(crate) use wire;
