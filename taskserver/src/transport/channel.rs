//! Framed messages over one TLS connection.
//!
//! A frame is two little-endian `u32` lengths, a postcard message, and a payload of raw bytes.

use std::{
    io::{self, BufReader, IoSlice, Read, Write},
    net::{Shutdown, SocketAddr, TcpStream},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use plimsoll_common::{Error, Result, size::Size};
use rustls::{AlertDescription, Connection};
use serde::{Serialize, de::DeserializeOwned};

/// Enough for a task that names some hundred thousand files.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
pub const MAX_PAYLOAD_BYTES: usize = 4 << 20;
/// The most that one system call moves. Left alone, rustls would read a few KiB at a time.
const BATCH_BYTES: usize = 64 << 10;
const HEADER_BYTES: usize = 8;

/// After any error but an oversized `send`, the channel is of no more use.
pub struct Channel {
    tls: Connection,
    socket: BufReader<Socket>,
    unread_payload: usize,
}

impl Channel {
    /// The most memory that a channel holds between messages.
    pub const BUFFER_BYTES: usize = 3 * BATCH_BYTES;

    pub(super) fn new(mut tls: Connection, stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        tls.set_buffer_limit(Some(BATCH_BYTES));
        let socket = Socket { stream: Arc::new(stream), deadline: None };
        Ok(Self { tls, socket: BufReader::with_capacity(BATCH_BYTES, socket), unread_payload: 0 })
    }

    pub fn send(&mut self, message: &impl Serialize, payload: &[u8]) -> Result<()> {
        let mut head = postcard::to_extend(message, vec![0; HEADER_BYTES]).map_err(Error::io)?;
        let lengths = [head.len() - HEADER_BYTES, payload.len()];
        check_lengths(lengths)?;
        head[..HEADER_BYTES]
            .copy_from_slice(lengths.map(|n| (n as u32).to_le_bytes()).as_flattened());
        let mut slices = &mut [IoSlice::new(&head), IoSlice::new(payload)][..];
        while !slices.is_empty() {
            let count = self.tls.writer().write_vectored(slices)?;
            IoSlice::advance_slices(&mut slices, count);
            self.flush()?;
        }
        Ok(())
    }

    /// The next message and the length of its payload. What is unread of the last one is skipped.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<(T, usize)> {
        let unread = std::mem::take(&mut self.unread_payload);
        io::copy(&mut Plaintext(self).take(unread as u64), &mut io::sink())?;
        let mut header = [[0; 4]; 2];
        Plaintext(self).read_exact(header.as_flattened_mut())?;
        let lengths @ [message_bytes, payload_bytes] =
            header.map(|n| u32::from_le_bytes(n) as usize);
        check_lengths(lengths)?;
        let mut message = vec![0; message_bytes];
        Plaintext(self).read_exact(&mut message)?;
        let malformed = |error| Error::io(format_args!("a malformed message arrived: {error}"));
        self.unread_payload = payload_bytes;
        Ok((postcard::from_bytes(&message).map_err(malformed)?, payload_bytes))
    }

    /// Fills `buffer` with the next bytes of the last message's payload.
    pub fn read_payload(&mut self, buffer: &mut [u8]) -> Result<()> {
        let rest = self.unread_payload.checked_sub(buffer.len());
        self.unread_payload = rest.ok_or_else(|| Error::io("a payload is too short"))?;
        Ok(Plaintext(self).read_exact(buffer)?)
    }

    /// How long a send or a receive may wait without any progress. At first there is no limit.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.socket.get_ref().set_timeout(timeout);
    }

    pub fn closer(&self) -> Closer {
        Closer(Arc::downgrade(&self.socket.get_ref().stream))
    }

    pub fn peer_address(&self) -> Result<SocketAddr> {
        Ok(self.socket.get_ref().stream.peer_addr()?)
    }

    /// Unlike a timeout, a deadline is not put off by a peer that sends a byte now and then.
    pub(super) fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.socket.get_mut().deadline = deadline;
        self.set_timeout(None);
    }

    pub(super) fn complete_tls(&mut self) -> Result<()> {
        while self.tls.is_handshaking() {
            self.flush()?;
            self.fill()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.tls.wants_write() {
            self.tls.write_tls(self.socket.get_mut())?;
        }
        Ok(())
    }

    fn fill(&mut self) -> Result<()> {
        if self.tls.read_tls(&mut self.socket)? == 0 {
            return Err(closed());
        }
        self.tls.process_new_packets().map(drop).map_err(|error| {
            // The alert tells the other end why; it may be gone already.
            let _ = self.flush();
            explain(error)
        })
    }
}

fn check_lengths([message, payload]: [usize; 2]) -> Result<()> {
    let limits = [("message", message, MAX_MESSAGE_BYTES), ("payload", payload, MAX_PAYLOAD_BYTES)];
    let Some((what, bytes, limit)) = limits.into_iter().find(|(_, bytes, limit)| bytes > limit)
    else {
        return Ok(());
    };
    let limit = Size(limit as u64);
    Err(Error::io(format_args!("a {what} of {bytes} bytes is over the limit of {limit}")))
}

fn closed() -> Error {
    Error::io("the connection was closed")
}

fn explain(error: rustls::Error) -> Error {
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

/// The decrypted stream. Frames state their lengths, so its end is always an error.
struct Plaintext<'a>(&'a mut Channel);

impl Read for Plaintext<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.tls.reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.0.fill()?,
                Ok(0) | Err(_) => return Err(closed().into()),
                count => return count,
            }
        }
    }
}

struct Socket {
    stream: Arc<TcpStream>,
    deadline: Option<Instant>,
}

impl Socket {
    fn set_timeout(&self, timeout: Option<Duration>) {
        // Zero is refused. Otherwise this fails only on a dead socket, which the next call reports.
        let timeout = timeout.map(|timeout| timeout.max(Duration::from_micros(1)));
        let _ = self.stream.set_read_timeout(timeout).and(self.stream.set_write_timeout(timeout));
    }

    fn attempt(&self, mut call: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        let late =
            || io::Error::new(io::ErrorKind::TimedOut, "the other end did not answer in time");
        loop {
            if let Some(deadline) = self.deadline {
                let rest = deadline.checked_duration_since(Instant::now()).ok_or_else(late)?;
                self.set_timeout(Some(rest));
            }
            match call(&self.stream) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(late()),
                result => return result,
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.attempt(|mut stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.attempt(|mut stream| stream.write_vectored(slices))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Ends a channel from another thread. It does not keep the channel's socket open.
#[derive(Clone)]
pub struct Closer(Weak<TcpStream>);

impl Closer {
    /// Whatever waits on the channel fails at once, at both ends.
    pub fn close(&self) {
        if let Some(stream) = self.0.upgrade() {
            // It fails only if the connection has ended already.
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

#[cfg(test)]
impl Channel {
    pub(super) fn send_unframed(&mut self, bytes: &[u8]) {
        self.tls.writer().write_all(bytes).unwrap();
        self.flush().unwrap();
    }
}
