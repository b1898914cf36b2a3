//! Lines of `key TAB value` as a data file and its index: the reverse of reading them.

use std::io::{self, Write};

use memchr::memchr2;

/// Each value goes to the data with its escapes undone, and is followed by an LF that belongs to
/// no chunk. The index gets `key TAB start TAB end`. No line is held, however long.
pub struct IndexWriter<W> {
    data: W,
    index: W,
    place: Place,
    /// Where the current value starts in the data, and where it has got to.
    start: u64,
    end: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    LineStart,
    Key,
    Value,
    AfterBackslash,
}

impl<W: Write> IndexWriter<W> {
    /// Both writers get many small writes.
    pub fn new(data: W, index: W) -> Self {
        Self { data, index, place: Place::LineStart, start: 0, end: 0 }
    }

    /// Returns the data and the index.
    pub fn finish(mut self) -> io::Result<[W; 2]> {
        if self.place != Place::LineStart {
            self.write_all(b"\n")?;
        }
        Ok([self.data, self.index])
    }

    fn put(&mut self, value: &[u8]) -> io::Result<()> {
        self.end += value.len() as u64;
        self.data.write_all(value)
    }

    fn end_line(&mut self) -> io::Result<()> {
        for offset in [self.start, self.end] {
            self.index.write_all(b"\t")?;
            self.index.write_all(itoa::Buffer::new().format(offset).as_bytes())?;
        }
        self.index.write_all(b"\n")?;
        self.put(b"\n")?;
        (self.start, self.place) = (self.end, Place::LineStart);
        Ok(())
    }

    /// Takes `bytes` up to the next one that matters, and returns how many that was.
    fn step(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.place == Place::AfterBackslash {
            let (value, used) = match bytes[0] {
                b'n' => (b'\n', 1),
                b'r' => (b'\r', 1),
                other => (b'\\', usize::from(other == b'\\')),
            };
            self.place = Place::Value;
            return self.put(&[value]).map(|()| used);
        }
        let in_value = self.place == Place::Value;
        let length =
            memchr2(b'\n', if in_value { b'\\' } else { b'\t' }, bytes).unwrap_or(bytes.len());
        if in_value {
            self.put(&bytes[..length])?;
        } else {
            self.index.write_all(&bytes[..length])?;
            self.place = Place::Key;
        }
        match bytes.get(length) {
            None => return Ok(length),
            Some(b'\n') => self.end_line()?,
            Some(b'\t') => self.place = Place::Value,
            Some(_) => self.place = Place::AfterBackslash,
        }
        Ok(length + 1)
    }
}

impl<W: Write> Write for IndexWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            done += self.step(&bytes[done..])?;
        }
        Ok(done)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.data.flush()?;
        self.index.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_become_chunks_however_the_writes_fall() {
        let lines = b"a\tx\\ny\tz\nbare\n\t\\\\n\\q\\\nlast\t1";
        for size in 1..=lines.len() {
            let mut writer = IndexWriter::new(Vec::new(), Vec::new());
            for part in lines.chunks(size) {
                writer.write_all(part).unwrap();
            }
            let [data, index] = writer.finish().unwrap();
            assert_eq!(data, b"x\ny\tz\n\n\\n\\q\\\n1\n");
            assert_eq!(index, b"a\t0\t5\nbare\t6\t6\n\t7\t12\nlast\t13\t14\n");
        }
    }
}
