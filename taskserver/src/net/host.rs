//! A planner's [`Host`], as a remote task reaches it and as the planner serves it.

use std::{
    io::{self, Write},
    sync::Arc,
};

use parking_lot::Mutex;
use plimsoll_common::{Error, Result, io::ReadAt, location::InputFile, summary::PartFile};
use plimsoll_engine::output::PartSink;

use super::protocol::{Call, TRANSFER_BYTES, ask, read_data, send_data};
use crate::{
    session::{Fetch, Host},
    transport::Channel,
};

/// The threads of one task take turns on its connection.
#[derive(Clone)]
pub(super) struct RemoteHost(pub Arc<Mutex<Channel>>);

impl Host for RemoteHost {
    fn open(&self, what: &Fetch) -> Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(RemoteData(self.clone(), what.clone())))
    }

    fn fingerprint(&self, file: &InputFile) -> Result<u64> {
        ask(&mut self.0.lock(), &Call::Fingerprint(file.clone()))?
    }

    fn create(&self, part: u32) -> Result<Box<dyn PartSink>> {
        self.0.lock().send(&Call::CreatePart(part), &[])?;
        Ok(Box::new(self.clone()))
    }
}

struct RemoteData(RemoteHost, Fetch);

impl ReadAt for RemoteData {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        read_data(&mut self.0.0.lock(), buffer, offset, |span| Call::Read(self.1.clone(), span))?
    }
}

impl Write for RemoteHost {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(TRANSFER_BYTES)];
        self.0.lock().send(&Call::Write, bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PartSink for RemoteHost {
    fn finish(self: Box<Self>) -> Result<Vec<PartFile>> {
        ask(&mut self.0.lock(), &Call::FinishPart)?
    }
}

/// Answers a server's calls from `host`, and returns the one that ends the request.
pub(super) fn serve(channel: &mut Channel, host: &dyn Host) -> Result<Call> {
    let mut buffer = Vec::new();
    let mut opened: Option<(Fetch, Result<Arc<dyn ReadAt>>)> = None;
    let mut part = None;
    let no_part = || Error::io("the server wrote to a part that it had not begun");
    loop {
        match channel.receive()? {
            (Call::Read(what, span), _) => {
                opened.take_if(|(open, _)| *open != what);
                let (_, data) = opened.get_or_insert_with(|| (what.clone(), host.open(&what)));
                send_data(channel, data.as_deref().map_err(Clone::clone), span, &mut buffer)?;
            }
            (Call::Fingerprint(file), _) => channel.send(&host.fingerprint(&file), &[])?,
            (Call::CreatePart(number), _) => part = Some(host.create(number)?),
            (Call::Write, len) => {
                buffer.resize(len, 0);
                channel.read_payload(&mut buffer)?;
                part.as_mut().ok_or_else(no_part)?.write_all(&buffer)?;
            }
            (Call::FinishPart, _) => {
                channel.send(&part.take().ok_or_else(no_part)?.finish(), &[])?
            }
            (last @ (Call::Opened(_) | Call::Finished(_)), _) => return Ok(last),
        }
    }
}
