//! Real connections on loopback.

use std::{fs, os::unix::fs::MetadataExt, sync::Arc, time::Duration};

use plimsoll_common::{ErrorKind, Result};
use rand::{RngCore, SeedableRng, rngs::SmallRng};
use rustls::{client::AlwaysResolvesClientRawPublicKeys, sign::CertifiedKey};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

use super::{exchange::MAX_MESSAGE_BYTES, identity::Identity, *};
use crate::{
    protocol::{Medium, Span, receive_all, send_data},
    runtime::{sleep, within},
};

async fn accept_once<T>(
    acceptor: &Acceptor,
    client: impl AsyncFnOnce(String) -> T,
) -> (T, Result<Incoming>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server = async { acceptor.accept(listener.accept().await.unwrap().0).await };
    tokio::join!(client(address), server)
}

async fn begin(dialer: &Dialer, address: &str) -> Result<Exchange> {
    let begun = dialer.begin(address, &Encoded::new(&"hello")?, false).await;
    begun.map_err(|failure| failure.error)
}

/// A dialer whose server has accepted one connection, and will accept no other.
struct Pair {
    dialer: Dialer,
    address: String,
    requests: mpsc::UnboundedReceiver<Exchange>,
}

impl Pair {
    async fn new(patience: Duration) -> Self {
        let secret = Secret::generate();
        let dialer =
            Dialer::with_settings(&secret, DialerSettings { patience, ..Default::default() });
        let dial = async |address: String| (begin(&dialer, &address).await.unwrap(), address);
        let ((_first, address), incoming) = accept_once(&Acceptor::new(&secret), dial).await;
        let (sender, mut requests) = mpsc::unbounded_channel();
        tokio::spawn(incoming.unwrap().serve(move |exchange| drop(sender.send(exchange))));
        requests.recv().await;
        Self { dialer, address, requests }
    }

    async fn exchange(&mut self) -> (Exchange, Exchange) {
        let client = begin(&self.dialer, &self.address).await.unwrap();
        let mut server = self.requests.recv().await.unwrap();
        assert_eq!(server.receive::<String>().await.unwrap(), "hello");
        (client, server)
    }
}

fn assert_fails<T>(result: Result<T>, kind: ErrorKind, text: &str) {
    let error = result.err().expect("a failure");
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

#[tokio::test]
async fn messages_and_data_arrive_whole_on_one_connection() {
    let mut pair = Pair::new(Duration::from_secs(60)).await;
    let mut data = vec![0; 3 << 20];
    SmallRng::seed_from_u64(1).fill_bytes(&mut data);
    let data = Arc::new(data);
    for medium in [Medium::Memory, Medium::Storage] {
        for len in [0, 1, PIECE_BYTES, 100_000, 4 << 20] {
            let (mut client, mut server) = pair.exchange().await;
            let span = Span { offset: 5, len: len as u64 };
            let send = async {
                let result = send_data(&mut server, data.clone(), medium, span).await.unwrap();
                server.send(&result).unwrap();
                server.send_last(&data[..len.min(100_000)].to_vec()).unwrap();
            };
            let ((), chunks) = tokio::join!(send, receive_all(&mut client, span));
            assert!(chunks.unwrap().unwrap().concat() == data[5..data.len().min(5 + len)]);
            assert!(client.receive::<Vec<u8>>().await.unwrap() == data[..len.min(100_000)]);
        }
    }
}

#[tokio::test]
async fn a_stalled_stream_is_bounded_and_holds_up_neither_others_nor_pings() {
    let patience = Duration::from_secs(2);
    let mut pair = Pair::new(patience).await;
    let (mut stalled, mut writer) = pair.exchange().await;
    let mut sent = 0;
    while within(patience * 2, writer.writable()).await.is_some() {
        writer.send_piece(Piece::copy_of(&[7; PIECE_BYTES])).unwrap();
        sent += PIECE_BYTES;
        assert!(sent <= MAX_STREAM_WINDOW_BYTES as usize + SEND_BUFFER_BYTES);
    }
    let (mut client, mut server) = pair.exchange().await;
    server.send_last(&42).unwrap();
    assert_eq!(client.receive::<i32>().await.unwrap(), 42);

    writer.send_last(&Result::<()>::Ok(())).unwrap();
    let chunks = receive_all(&mut stalled, Span { offset: 0, len: u64::MAX }).await;
    assert_eq!(chunks.unwrap().unwrap().concat().len(), sent);
}

#[tokio::test]
async fn another_secret_or_version_is_named_at_both_ends() {
    let secret = Secret::generate();
    let mut newer = Dialer::new(&secret);
    newer.version = 9999;
    for (dialer, cause) in [(Dialer::new(&Secret::generate()), "secret"), (newer, "protocol 9999")]
    {
        let (client, server) =
            accept_once(&Acceptor::new(&secret), async |at| begin(&dialer, &at).await).await;
        assert_fails(client, ErrorKind::Usage, cause);
        assert_fails(server, ErrorKind::Usage, cause);
    }
}

#[tokio::test]
async fn a_client_that_trusts_the_server_but_lacks_the_secret_is_refused() {
    let secret = Secret::generate();
    let (real, other) = (Identity::of(&secret), Identity::of(&Secret::generate()));
    // A server shows its public key to anyone, so showing it back must prove nothing.
    let copied = Arc::new(CertifiedKey::new(real.key.cert.clone(), other.key.key.clone()));
    for key in [other.key.clone(), copied] {
        let mut config = real.clone().client();
        config.client_auth_cert_resolver = Arc::new(AlwaysResolvesClientRawPublicKeys::new(key));
        let mut dialer = Dialer::new(&secret);
        dialer.tls = Arc::new(config).into();
        let (client, server) =
            accept_once(&Acceptor::new(&secret), async |at| begin(&dialer, &at).await).await;
        assert!(client.is_err());
        assert_fails(server, ErrorKind::Usage, "secret");
    }
}

#[tokio::test]
async fn silent_dribbling_and_plain_text_clients_are_dropped() {
    let limit = Duration::from_millis(200);
    let mut acceptor = Acceptor::new(&Secret::generate());
    let plain = async |at| {
        let mut socket = TcpStream::connect(at).await.unwrap();
        socket.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    };
    assert_fails(accept_once(&acceptor, plain).await.1, ErrorKind::Io, "does not speak");

    acceptor.limit = limit;
    let silent = async |at| TcpStream::connect(at).await.unwrap();
    assert_fails(accept_once(&acceptor, silent).await.1, ErrorKind::Io, "in time");

    let dribbling = async |at| {
        let mut socket = TcpStream::connect(at).await.unwrap();
        socket.write_all(b"\x16\x03\x01\x10\x00").await.unwrap();
        while socket.write_all(&[0]).await.is_ok() {
            sleep(limit / 20).await;
        }
    };
    assert_fails(accept_once(&acceptor, dribbling).await.1, ErrorKind::Io, "in time");
}

#[tokio::test]
async fn an_oversized_message_is_refused_at_both_ends() {
    let mut pair = Pair::new(Duration::from_secs(60)).await;
    let (mut client, mut server) = pair.exchange().await;
    assert_fails(client.send(&"x".repeat(MAX_MESSAGE_BYTES)), ErrorKind::Usage, "limit");
    let header = (MAX_MESSAGE_BYTES as u32 + 1).to_le_bytes();
    client.queue(header.to_vec().into(), false).unwrap();
    assert_fails(server.receive::<()>().await, ErrorKind::Usage, "limit");
}

#[tokio::test]
async fn silence_or_the_end_of_the_connection_ends_a_wait() {
    let secret = Secret::generate();
    let settings = DialerSettings { patience: Duration::from_secs(1), ..Default::default() };
    let dialer = Dialer::with_settings(&secret, settings);
    let (client, _frozen) =
        accept_once(&Acceptor::new(&secret), async |at| begin(&dialer, &at).await).await;
    assert_fails(client.unwrap().receive::<()>().await, ErrorKind::Io, "in time");

    let mut pair = Pair::new(Duration::from_secs(60)).await;
    let (mut client, mut server) = pair.exchange().await;
    server.connection().end(Disconnect::Closed);
    assert_fails(server.receive::<()>().await, ErrorKind::Io, "closed");
    assert_fails(client.receive::<()>().await, ErrorKind::Io, "closed");
}

#[test]
fn a_secret_file_is_private_and_may_be_saved_by_any_editor() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/secret");
    assert_fails(Secret::load(&path), ErrorKind::Usage, "new/secret");
    let secret = Secret::load_or_create(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
    assert_eq!(format!("{secret:?}"), "Secret(..)");

    fs::write(&path, [b"\xef\xbb\xbf", secret.reveal(), b"\r\n"].concat()).unwrap();
    assert_eq!(Secret::load_or_create(&path).unwrap().reveal(), secret.reveal());
    for text in ["short\n".into(), "x".repeat(5000)] {
        fs::write(&path, text).unwrap();
        assert_fails(Secret::load_or_create(&path), ErrorKind::Usage, "16 to 4096 bytes");
    }
}

/// The expected seeds are those of Python's `hashlib.pbkdf2_hmac` and `hmac`.
#[test]
fn a_passphrase_is_stretched_and_a_random_secret_is_not() {
    let seed = |text: &str| -> String {
        let secret = Secret::parse(text.as_bytes()).unwrap();
        secret.key_seed().iter().map(|byte| format!("{byte:02x}")).collect()
    };
    let stretched = "ce68d966e3ca3ddd57429a9198c2975fed4030ef9c0c524ca6c2665d85ebca66";
    assert_eq!(seed("seven herons wade at dusk"), stretched);
    let hashed_once = "06c5cfef2733f54f19412ae00891687e78fab310684834847e533f9051d78f9f";
    assert_eq!(seed(&"5e".repeat(32)), hashed_once);
    let generated = Secret::generate();
    assert!(generated.reveal().len() == 64 && generated.reveal().iter().all(u8::is_ascii_hexdigit));
}
