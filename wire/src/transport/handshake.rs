//! What follows TLS on a new connection: each end names the version of its protocol.

use std::{io, time::Duration};

use plimsoll_common::{Error, Result};
use rustls::AlertDescription;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// For TLS and the greeting together.
pub(super) const LIMIT: Duration = Duration::from_secs(10);

/// The form of the greeting never changes, so that any two releases can tell that they differ: the
/// size of what follows as a little-endian `u64`, one byte of length, and the name.
pub(super) async fn greet(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    version: u32,
) -> Result<()> {
    let ours = format!("protocol {version}");
    let size = 1 + ours.len() as u64;
    let greeting = [&size.to_le_bytes()[..], &[ours.len() as u8], ours.as_bytes()].concat();
    stream.write_all(&greeting).await.map_err(explain)?;
    stream.flush().await.map_err(explain)?;

    let mut header = [0; 9];
    stream.read_exact(&mut header).await.map_err(explain)?;
    let mut theirs = vec![0; usize::from(header[8])];
    stream.read_exact(&mut theirs).await.map_err(explain)?;
    if theirs != ours.as_bytes() {
        return Err(Error::usage(format_args!(
            "the other end speaks Plimsoll {}, and this one {ours}; upgrade all nodes together",
            theirs.escape_ascii()
        )));
    }
    Ok(())
}

pub(super) fn late() -> Error {
    Error::io("the other end did not answer in time")
}

pub(super) fn closed() -> Error {
    Error::io("the connection was closed")
}

pub(super) fn explain(error: io::Error) -> Error {
    let error = match error.downcast::<rustls::Error>() {
        Ok(error) => error,
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return closed(),
        Err(error) => return Error::io(error),
    };
    match error {
        rustls::Error::InvalidCertificate(_)
        | rustls::Error::NoCertificatesPresented
        | rustls::Error::AlertReceived(AlertDescription::AccessDenied) => {
            Error::usage("the other end does not hold the same cluster secret")
        }
        rustls::Error::InvalidMessage(_) | rustls::Error::PeerIncompatible(_) => {
            Error::io(format_args!("the other end does not speak the task port's TLS: {error}"))
        }
        _ => Error::io(format_args!("TLS failed: {error}")),
    }
}
