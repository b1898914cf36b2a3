//! Connections to the task port.
//!
//! Both ends derive one Ed25519 key from the cluster [`Secret`] and sign the TLS 1.3 handshake with
//! it, so each proves that it holds the secret and nobody manages certificates. A [`Dialer`] and an
//! [`Acceptor`] then compare versions, and hand out a [`Channel`] of framed messages.

mod channel;
mod handshake;
mod identity;
mod names;
mod secret;
#[cfg(test)]
mod tests;

pub use channel::{Channel, Closer, MAX_MESSAGE_BYTES, MAX_PAYLOAD_BYTES};
pub use handshake::{Acceptor, Dialer};
pub use names::expand_names;
pub use secret::Secret;
