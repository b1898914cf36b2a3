//! Framings that no tool on a usual machine writes, and what is taken for which format.

use std::io::{self, Read, Write};

use plimsoll_common::{Error, ErrorKind, Result, input::Decompression, step::Compression};
use plimsoll_memory::Budget;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{Decoder, Detection, Encoder};

const DETECTION: Detection = Detection { rule: Decompression::ByContent, seeks_records: true };

/// `None` if the bytes are taken as they are.
fn open(name: &str, bytes: &[u8], budget: &Budget) -> Result<Option<Decoder>> {
    let Some(codec) = DETECTION.codec(&name.into(), bytes)? else { return Ok(None) };
    let source = Box::new(io::Cursor::new(bytes.to_vec()));
    Decoder::new(codec, DETECTION, source, budget).map(Some)
}

fn decode(name: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    let Some(mut decoder) = open(name, bytes, &Budget::standalone(0, 64 << 20))? else {
        return Ok(bytes.to_vec());
    };
    let mut text = Vec::new();
    decoder.read_to_end(&mut text)?;
    Ok(text)
}

#[track_caller]
fn assert_fails(name: &str, bytes: &[u8], phrase: &str) {
    let error = decode(name, bytes).map(|text| text.len()).unwrap_err();
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains(phrase), "{error}");
}

fn encode(compression: Compression, text: &[u8]) -> Vec<u8> {
    let mut encoder = Encoder::new(Some(compression), Vec::new());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn numbers(count: u32) -> Vec<u8> {
    (0..count).flat_map(|number| format!("row {number}\n").into_bytes()).collect()
}

fn snappy(text: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(text).unwrap()
}

type Compress = fn(&[u8]) -> Vec<u8>;
const HADOOP_CODECS: [(&str, Compress); 2] =
    [("part.snappy", snappy), ("part.lz4", lz4_flex::block::compress)];

fn hadoop_block(text: &[u8], chunk_bytes: usize, compress: Compress) -> Vec<u8> {
    let mut block = (text.len() as u32).to_be_bytes().to_vec();
    for chunk in text.chunks(chunk_bytes).map(compress) {
        block.extend((chunk.len() as u32).to_be_bytes());
        block.extend(chunk);
    }
    block
}

#[test]
fn hadoops_blocks_are_read_with_a_name_or_without() {
    let (short, long) = (numbers(3), numbers(90_000));
    for (name, compress) in HADOOP_CODECS {
        let block = |text, chunk_bytes| hadoop_block(text, chunk_bytes, compress);
        for (bytes, text) in [
            (block(&short, 99), short.clone()),
            (block(&long, 218_422), long.clone()),
            (block(&long, 4 << 20), long.clone()),
            (
                [block(b"", 1), block(&short, 99), block(b"", 1), block(&long, 1000)].concat(),
                [&short[..], &long].concat(),
            ),
        ] {
            assert!(decode(name, &bytes).unwrap() == text, "{name}");
            assert!(decode("-", &bytes).unwrap() == text, "{name} in a pipe");
        }
        assert_eq!(decode(name, b"").unwrap(), b"");
        assert_eq!(decode(name, &[0; 4]).unwrap(), b"");
    }
}

#[test]
fn a_hadoop_block_that_is_cut_or_zeroed_fails() {
    for (name, compress) in HADOOP_CODECS {
        let block = hadoop_block(&numbers(20), 50, compress);
        for length in 1..block.len() {
            assert_fails(name, &block[..length], "truncated or corrupt");
        }
        assert_fails(name, &[block, vec![0; 4096]].concat(), "zeros");
        assert_fails(name, b"plain text\n", "does not start as such");
    }
}

#[test]
fn snappys_own_framing_is_read() {
    let text = numbers(20_000);
    let mut encoder = snap::write::FrameEncoder::new(Vec::new());
    encoder.write_all(&text).unwrap();
    let bytes = encoder.into_inner().unwrap();
    assert!(decode("in.sz", &bytes.repeat(2)).unwrap() == text.repeat(2));
    assert_fails("in.snappy", &bytes[..bytes.len() - 1], "truncated or corrupt");
}

#[test]
fn an_empty_lz4_block_does_not_end_its_frame() {
    let frame =
        b"\x04\x22\x4d\x18\x60\x40\x82\0\0\0\x80\x02\0\0\x80a\n\0\0\0\x80\x02\0\0\x80b\n\0\0\0\0";
    assert_eq!(decode("in", frame).unwrap(), b"a\nb\n");
    assert_fails("in", &frame[..frame.len() - 4], "ends early");
}

#[test]
fn zeros_may_end_gzip_and_bzip2_but_hide_nothing() {
    for compression in [Compression::Gzip, Compression::Bgzf, Compression::Bzip2] {
        let member = encode(compression, b"x\n");
        let padded = [&member[..], &[0; 70_001]].concat();
        assert_eq!(decode("in", &padded).unwrap(), b"x\n");
        assert_fails("in", &[&padded[..], &member].concat(), "zeros");
        assert_fails("in", &[&member[..], b"more\n"].concat(), "other data follows");
    }
}

#[test]
fn formats_that_are_not_read_are_named() {
    let formats: [(&[u8], &str); 8] = [
        (b"PAR1\x15\x04\x15\x20\x15\x24L\x15", "Parquet"),
        (b"ORC\x0a\x06\x12\x04\x08\x02P\0\x0a", "ORC"),
        (b"Obj\x01\x04\x14avro.codec\x08null", "Avro"),
        (b"SEQ\x06\x19org.apache.hadoop.io.Text\x19org.apache.hadoop.io.Text\0\0", "SequenceFile"),
        (b"\x89LZO\0\r\n\x1a\n\x10\x40", "lzo"),
        (b"\x5d\0\0\x80\0\x02\0\0\0\0\0\0\0\0\x30", "lzma"),
        (b"\x1f\x9d\x90a\x14\0", "compress"),
        (b"\x82SNAPPY\0\0\0\0\x01", "snappy-java"),
    ];
    for (bytes, format) in formats {
        assert_fails("in", bytes, format);
        assert_fails("in", &encode(Compression::Zstd, bytes), format);
    }
    assert_fails("part.lzo_deflate", b"\0\0\0\x02\0\0\0\x06\x13a\n\x11\0\0", "lzo");
}

#[test]
fn text_that_starts_like_a_format_is_text() {
    let starts = ["ORC", "ORCA", "PAR1", "SEQ", "Obj", "PK", "BZh9", "BZh91AY&SY", "LZIP", "]"];
    let rests =
        ["", "\n", "\tb\r\n", "\0b\0", "\x01\x03b\x01c\x02d\n", "\x1b[1mé\x07\n", ",ustar\n"];
    for start in starts {
        for rest in rests {
            // With a NUL or a bell, this is how bzip2 itself starts.
            if start == "BZh91AY&SY" && rest.contains(['\0', '\x07']) {
                continue;
            }
            let text = format!("{start}{rest}").repeat(100).into_bytes();
            assert!(decode("in", &text).unwrap() == text, "{start}{rest:?}");
            assert!(decode("in.gz", &encode(Compression::Gzip, &text)).unwrap() == text);
        }
    }
    assert_eq!(decode("example.com.br", b"text\n").unwrap(), b"text\n");
}

#[test]
fn binary_records_of_small_numbers_are_not_taken_for_blocks() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for _ in 0..20_000 {
        let mut bytes = Vec::new();
        for _ in 0..rng.random_range(2..150) {
            let limit = 1 << rng.random_range(1..20);
            bytes.extend(rng.random_range(-1i32..limit).to_be_bytes());
        }
        assert_eq!(DETECTION.codec(&"in".into(), &bytes), Ok(None), "{bytes:?}");
    }
}

fn zstd_frame(text: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn windows_are_paid_for_once_and_as_far_as_they_are_used() {
    let text = vec![b'\n'; 5 << 20];
    let bytes = [zstd_frame(b"a\n", 27), zstd_frame(&text, 22).repeat(3)].concat();
    let budget = Budget::standalone(0, 5 << 20);
    let mut decoder = open("in", &bytes, &budget).unwrap().unwrap();
    assert_eq!(io::copy(&mut decoder, &mut io::sink()).unwrap(), 2 + (15 << 20));
    assert!(budget.pool().status().peak_bytes > 4 << 20);
    assert!(budget.pool().ledger().used() < 1 << 20, "the window is kept past the end");
}

#[test]
fn a_read_that_was_refused_memory_can_be_made_again() {
    let text = numbers(100_000);
    let mut samples = vec![
        [zstd_frame(&text[..9], 10), zstd_frame(&text[9..], 23)].concat(),
        encode(Compression::Bzip2, &text),
        encode(Compression::Bgzf, &text),
    ];
    samples.extend(HADOOP_CODECS.map(|(_, compress)| hadoop_block(&text, 2 << 20, compress)));
    for bytes in samples {
        let budget = Budget::standalone(0, 64 << 20);
        let pool = budget.pool();
        let mut decoder = open("in", &bytes, &budget).unwrap().unwrap();
        let (mut decoded, mut refusals, mut buffer) = (Vec::new(), 0, [0; 50_000]);
        while decoded.len() < text.len() {
            let others = pool.try_reserve((64 << 20) - pool.ledger().used());
            let count = decoder.read(&mut buffer).unwrap_or_else(|error| {
                assert_eq!(Error::from(error).kind(), ErrorKind::Memory);
                refusals += 1;
                drop(others);
                decoder.read(&mut buffer).unwrap()
            });
            assert!(count > 0);
            decoded.extend_from_slice(&buffer[..count]);
        }
        assert!(refusals > 0 && decoded == text);
    }
}
