//! Real connections on loopback.

use std::{
    fs,
    io::Write,
    net::{TcpListener, TcpStream},
    os::unix::fs::MetadataExt,
    sync::Arc,
    thread,
    time::Duration,
};

use plimsoll_common::{ErrorKind, Result};
use rand::{RngCore, SeedableRng, rngs::SmallRng};
use rustls::{client::AlwaysResolvesClientRawPublicKeys, sign::CertifiedKey};

use super::{identity::Identity, *};

fn serve_once<T>(acceptor: &Acceptor, client: impl FnOnce(&str) -> T) -> (T, Result<Channel>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::scope(|scope| {
        let server = scope.spawn(|| acceptor.accept(listener.accept().unwrap().0));
        (client(&address), server.join().unwrap())
    })
}

fn pair() -> (Channel, Channel) {
    let secret = Secret::generate();
    let (client, server) =
        serve_once(&Acceptor::new(&secret), |address| Dialer::new(&secret).connect(address));
    (client.unwrap(), server.unwrap())
}

fn assert_fails<T>(result: Result<T>, kind: ErrorKind, text: &str) {
    let error = result.err().expect("a failure");
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

#[test]
fn messages_and_payloads_arrive_whole() {
    let (mut client, mut server) = pair();
    let mut data = vec![0; MAX_PAYLOAD_BYTES];
    SmallRng::seed_from_u64(1).fill_bytes(&mut data);
    let lengths = [0, 1, 16_384, 100_000, MAX_PAYLOAD_BYTES];
    thread::scope(|scope| {
        scope.spawn(|| {
            for length in lengths {
                client.send(&"skipped", &data[..length]).unwrap();
                client.send(&length, &data[..length]).unwrap();
            }
        });
        for length in lengths {
            assert_eq!(server.receive::<String>().unwrap(), ("skipped".into(), length));
            assert_eq!(server.receive::<usize>().unwrap(), (length, length));
            let mut payload = vec![0; length];
            payload.chunks_mut(70_001).for_each(|chunk| server.read_payload(chunk).unwrap());
            assert!(payload == data[..length]);
            assert_fails(server.read_payload(&mut [0]), ErrorKind::Io, "too short");
        }
    });
}

#[test]
fn another_secret_or_version_is_named_at_both_ends() {
    let secret = Secret::generate();
    let older = Dialer { version: "0.0.1", ..Dialer::new(&secret) };
    for (dialer, cause) in [(Dialer::new(&Secret::generate()), "secret"), (older, "0.0.1")] {
        let (client, server) = serve_once(&Acceptor::new(&secret), |at| dialer.connect(at));
        assert_fails(client, ErrorKind::Usage, cause);
        assert_fails(server, ErrorKind::Usage, cause);
    }
}

#[test]
fn a_client_that_trusts_the_server_but_lacks_the_secret_is_refused() {
    let secret = Secret::generate();
    let (real, other) = (Identity::of(&secret), Identity::of(&Secret::generate()));
    // A server shows its public key to anyone, so showing it back must prove nothing.
    let copied = Arc::new(CertifiedKey::new(real.key.cert.clone(), other.key.key.clone()));
    for key in [other.key.clone(), copied] {
        let mut config = real.clone().client();
        config.client_auth_cert_resolver = Arc::new(AlwaysResolvesClientRawPublicKeys::new(key));
        let dialer = Dialer { config: Arc::new(config), ..Dialer::new(&secret) };
        let (client, server) = serve_once(&Acceptor::new(&secret), |at| dialer.connect(at));
        assert!(client.is_err());
        assert_fails(server, ErrorKind::Usage, "secret");
    }
}

#[test]
fn silent_dribbling_and_plain_text_clients_are_dropped() {
    let limit = Duration::from_millis(200);
    let acceptor = Acceptor { limit, ..Acceptor::new(&Secret::generate()) };
    let (_silent, server) = serve_once(&acceptor, |at| TcpStream::connect(at).unwrap());
    assert_fails(server, ErrorKind::Io, "in time");

    let ((), server) = serve_once(&acceptor, |at| {
        let mut socket = TcpStream::connect(at).unwrap();
        socket.write_all(b"\x16\x03\x01\x10\x00").unwrap();
        while socket.write_all(&[0]).is_ok() {
            thread::sleep(limit / 20);
        }
    });
    assert_fails(server, ErrorKind::Io, "in time");

    let ((), server) = serve_once(&Acceptor::new(&Secret::generate()), |at| {
        TcpStream::connect(at).unwrap().write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap()
    });
    assert_fails(server, ErrorKind::Io, "does not speak");
}

#[test]
fn oversized_frames_are_refused_by_their_header() {
    for lengths in [[u32::MAX, 0], [0, MAX_PAYLOAD_BYTES as u32 + 1]] {
        let (mut client, mut server) = pair();
        assert_fails(client.send(&(), &vec![0; MAX_PAYLOAD_BYTES + 1]), ErrorKind::Io, "limit");
        client.send_unframed(lengths.map(u32::to_le_bytes).as_flattened());
        assert_fails(server.receive::<()>(), ErrorKind::Io, "over the limit");
    }
}

#[test]
fn a_timeout_or_a_closer_ends_a_wait() {
    let (_client, mut server) = pair();
    server.set_timeout(Some(Duration::from_millis(10)));
    assert_fails(server.receive::<()>(), ErrorKind::Io, "in time");

    let (mut client, mut server) = pair();
    let closer = server.closer();
    let waiter = thread::spawn(move || server.receive::<()>());
    closer.close();
    assert_fails(waiter.join().unwrap(), ErrorKind::Io, "closed");
    assert_fails(client.receive::<()>(), ErrorKind::Io, "closed");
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
