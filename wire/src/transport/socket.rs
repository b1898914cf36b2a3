//! A TCP stream that reads in large batches, and notes when its peer was heard.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader, ReadBuf},
    net::TcpStream,
};

use crate::runtime::TICK;

/// Left alone, rustls would read a few KiB at a time.
const READ_BYTES: usize = 64 << 10;

pub(super) struct Socket {
    stream: BufReader<TcpStream>,
    was_heard: Arc<AtomicBool>,
}

/// Measures how long a peer has sent nothing, leaving out any time that this process was stopped.
pub(super) struct Silence {
    was_heard: Arc<AtomicBool>,
    length: Duration,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<(Self, Silence)> {
        stream.set_nodelay(true)?;
        let was_heard = Arc::new(AtomicBool::new(false));
        let silence = Silence { was_heard: was_heard.clone(), length: Duration::ZERO };
        Ok((Self { stream: BufReader::with_capacity(READ_BYTES, stream), was_heard }, silence))
    }
}

impl Silence {
    /// Waits a moment, and returns the length of the silence so far.
    pub async fn tick(&mut self) -> Duration {
        // A node of a large cluster has many connections, which should seldom wake it.
        let step = 5 * TICK;
        tokio::time::sleep(step).await;
        self.length += step;
        if self.was_heard.swap(false, Relaxed) {
            self.forget();
        }
        self.length
    }

    pub fn forget(&mut self) {
        self.length = Duration::ZERO;
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.stream).poll_read(context, buffer);
        if result.is_ready() {
            self.was_heard.store(true, Relaxed);
        }
        result
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
