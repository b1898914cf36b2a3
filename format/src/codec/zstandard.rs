//! zstd frames, each with the window that its own header asks for.

use std::io::{self, BufRead};

use plimsoll_common::{Error, ErrorKind, size::Size};
use zstd::zstd_safe::{
    self, DCtx, DParameter, InBuffer, OutBuffer, zstd_sys::ZSTD_ErrorCode as ErrorCode,
};

use super::{
    compressed::{Compressed, ends_early},
    member::Member,
    window::Window,
};

const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const MAX_HEADER_BYTES: usize = 18;
const MAX_WINDOW_LOG: u32 = if usize::BITS > 32 { 31 } else { 30 };
/// Beside the window, the library keeps one block as it is stored and two decoded.
const BLOCKS_BYTES: u64 = 3 * (128 << 10);
const SINGLE_SEGMENT: u8 = 0x20;

/// Goes on over adjacent frames, so that small ones share the library's buffers.
pub(super) struct Frames {
    input: Compressed,
    context: DCtx<'static>,
    /// `None` between frames.
    frame: Option<Frame>,
}

struct Frame {
    window_bytes: u64,
    decoded_bytes: u64,
}

impl Frames {
    pub fn new(input: Compressed) -> io::Result<Self> {
        let mut context = DCtx::create();
        context.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG)).map_err(failure)?;
        Ok(Self { input, context, frame: None })
    }
}

impl Member for Frames {
    fn decode(&mut self, buffer: &mut [u8], window: &mut Window) -> io::Result<usize> {
        loop {
            let frame = match &mut self.frame {
                Some(frame) => frame,
                None => {
                    let header = self.input.peek(MAX_HEADER_BYTES)?;
                    if !header.starts_with(&MAGIC) {
                        return Ok(0);
                    }
                    let window_bytes = window_bytes(header)?;
                    self.frame.insert(Frame { window_bytes, decoded_bytes: 0 })
                }
            };
            // A window's pages are touched only as far as there is output.
            let touched = frame.window_bytes.min(frame.decoded_bytes + buffer.len() as u64);
            window.reserve_part(touched + BLOCKS_BYTES, frame.window_bytes)?;

            let mut stored = InBuffer::around(self.input.fill_buf()?);
            let mut decoded = OutBuffer::around(&mut *buffer);
            let wanted = match self.context.decompress_stream(&mut decoded, &mut stored) {
                Ok(wanted) => wanted,
                Err(code) if is_allocation_failure(code) => {
                    let size = Size(frame.window_bytes);
                    let message = format_args!("the system refused its window of {size}");
                    return Err(Error::new(ErrorKind::Memory, message).into());
                }
                Err(code) => return Err(failure(code)),
            };
            let (used, count) = (stored.pos(), decoded.pos());
            self.input.consume(used);
            frame.decoded_bytes += count as u64;
            if wanted == 0 {
                self.frame = None;
            } else if count == 0 && used == 0 && self.input.is_at_end()? {
                return Err(ends_early());
            }
            if count > 0 {
                return Ok(count);
            }
        }
    }

    fn into_input(self: Box<Self>) -> Compressed {
        self.input
    }
}

/// The most history that a frame keeps (RFC 8878, 3.1.1.1): its window, or its shorter content.
fn window_bytes(header: &[u8]) -> io::Result<u64> {
    let Ok(content_bytes) = zstd_safe::get_frame_content_size(header) else {
        return Err(io::Error::other("a frame has no valid header"));
    };
    let content_bytes = content_bytes.unwrap_or(u64::MAX);
    let window_bytes = match header[MAGIC.len()..] {
        [flags, size, ..] if flags & SINGLE_SEGMENT == 0 => {
            let (exponent, eighths) = (size >> 3, u64::from(size & 7));
            (8 + eighths) << (7 + exponent)
        }
        _ => content_bytes,
    };
    if window_bytes > 1 << MAX_WINDOW_LOG {
        return Err(io::Error::other("a frame's window is larger than zstd allows"));
    }
    Ok(window_bytes.min(content_bytes))
}

fn is_allocation_failure(code: zstd_safe::ErrorCode) -> bool {
    code.wrapping_neg() == ErrorCode::ZSTD_error_memory_allocation as usize
}

fn failure(code: zstd_safe::ErrorCode) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
