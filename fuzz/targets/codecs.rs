//! Any bytes under any extension. The outcome must not depend on how the reads are cut, and a
//! decoder must return all its memory.

#![no_main]

use std::io::{self, Read};

use libfuzzer_sys::fuzz_target;
use plimsoll_common::{Error, ErrorKind, Result, input::Decompression};
use plimsoll_format::codec::{Codec, Decoder, Detection, decoder_bytes};
use plimsoll_fuzz::{Input, budget};

const DETECTION: Detection = Detection { rule: Decompression::ByContent, seeks_records: true };
/// A few bytes can stand for gigabytes.
const MAX_DECODED_BYTES: usize = 100_000;

/// Gives a few bytes at a time, as a pipe may.
struct Trickle {
    bytes: io::Cursor<Vec<u8>>,
    step: usize,
}

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.by_ref().take(self.step as u64).read(buffer)
    }
}

/// `None` if there is too much to decode, or too little memory.
fn decode(codec: Codec, bytes: &[u8], step: usize) -> Option<Result<Vec<u8>>> {
    let source = Box::new(Trickle { bytes: io::Cursor::new(bytes.to_vec()), step });
    let mut decoder = Decoder::new(codec, DETECTION, source, &budget()).unwrap();
    let (mut text, mut buffer) = (Vec::new(), vec![0; step]);
    while text.len() < MAX_DECODED_BYTES {
        match decoder.read(&mut buffer).map_err(Error::from) {
            Ok(0) => return Some(Ok(text)),
            Ok(count) => text.extend_from_slice(&buffer[..count]),
            Err(error) if error.kind() == ErrorKind::Memory => return None,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Input, "{error}");
                return Some(Err(error));
            }
        }
    }
    None
}

fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let name = input.choose(&["in", "in.lz4", "in.snappy", "in.deflate", "in.gz", "in.lzo"]);
    let step = 1 + input.below(256);
    let Ok(Some(codec)) = DETECTION.codec(&name.into(), input.0) else { return };
    if let Some(at_once) = decode(codec, input.0, 64 << 10)
        && let Some(in_steps) = decode(codec, input.0, step)
    {
        assert_eq!(at_once.ok(), in_steps.ok());
    }
    assert_eq!(decoder_bytes(), 0);
});
