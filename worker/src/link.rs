//! What Plimsoll and a guard say to each other over their socket.

use std::{
    ffi::OsString,
    io::{self, IoSlice, IoSliceMut, Read, Write},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::net::UnixStream,
    },
};

use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg},
};
use plimsoll_common::step::Command;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A program's standard input, output and error.
pub(super) type Streams = [OwnedFd; 3];

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub command: Command,
    pub folder: OsString,
    pub env: Vec<(OsString, OsString)>,
    /// The statuses besides 0 that the user accepts.
    pub ok_exit: Vec<i32>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started {
        group: i32,
    },
    NotStarted(String),
    /// The program's first process has ended, with this status from `wait`.
    Exited(i32),
    /// So has every other, and the guard is free.
    Cleared {
        largest_resident_bytes: u64,
    },
}

pub(super) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    socket.write_all(&[&body.len().to_ne_bytes()[..], &body].concat())
}

pub(super) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut body = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}

pub(super) fn send_streams(socket: &UnixStream, streams: &Streams) -> io::Result<()> {
    let descriptors = streams.each_ref().map(AsRawFd::as_raw_fd);
    let rights = [ControlMessage::ScmRights(&descriptors)];
    sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::empty(), None)?;
    Ok(())
}

pub(super) fn receive_streams(socket: &UnixStream) -> io::Result<Streams> {
    let mut byte = [0];
    let mut data = [IoSliceMut::new(&mut byte)];
    let mut space = nix::cmsg_space!([RawFd; 3]);
    let message =
        recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut space), MsgFlags::empty())?;
    let Some(ControlMessageOwned::ScmRights(descriptors)) = message.cmsgs()?.next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    // SAFETY: the kernel has just made these descriptors, and nothing else owns them.
    let streams: Vec<_> =
        descriptors.into_iter().map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }).collect();
    for stream in &streams {
        fcntl(stream, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    streams.try_into().map_err(|_| io::ErrorKind::InvalidData.into())
}
