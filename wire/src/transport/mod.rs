//! Connections to the task port: HTTP/2 streams inside TLS 1.3.
//!
//! Both ends derive one Ed25519 key from the cluster [`Secret`] and sign the TLS handshake with it,
//! so each proves that it holds the secret and nobody manages certificates. A [`Dialer`] keeps one
//! connection to each address, and every request is an [`Exchange`] on a stream of its own.
//!
//! An error of the kind `Io` means that the connection has failed, and a new one may do better. A
//! wrong secret, version or message is of the kind `Usage`, which no retry mends.

mod acceptor;
mod connection;
mod dialer;
mod exchange;
mod handshake;
mod identity;
mod names;
mod secret;
mod socket;
#[cfg(test)]
mod tests;

pub use acceptor::{Acceptor, Incoming};
pub use connection::{Connection, Disconnect};
pub(crate) use dialer::DialFailure;
pub use dialer::{Dialer, DialerSettings, RECONNECT_PAUSE};
pub(crate) use exchange::{Encoded, Item, PIECE_BYTES, Piece};
pub use exchange::{Exchange, SEND_BUFFER_BYTES};
pub use names::expand_names;
pub use secret::Secret;

/// The most that one stream may have on its way. It is also the most that its receiver must hold.
pub const MAX_STREAM_WINDOW_BYTES: u32 = 1 << 20;
/// The largest that HTTP/2 allows, so that stalled streams cannot use it up and block the others.
const CONNECTION_WINDOW_BYTES: u32 = (1 << 31) - 1;
/// Each connection keeps a buffer of this size.
const FRAME_BYTES: u32 = 64 << 10;
