//! The cluster secret and its file.

use std::{
    fmt,
    fs::{DirBuilder, File},
    io::{self, Read, Write},
    num::NonZeroU32,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use plimsoll_common::{Context, Error, ErrorKind, Result, config};
use rand::{TryRngCore, rngs::OsRng};
use ring::{hmac, pbkdf2};

/// Whoever can reach a task port can try guesses on a machine of their own.
const MIN_BYTES: usize = 16;
const MAX_BYTES: usize = 4096;
/// A secret of this many hexadecimal digits or more is taken to be random, not typed.
const RANDOM_DIGITS: usize = 64;
/// What OWASP advises for PBKDF2 with HMAC-SHA256.
const STRETCH_ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();
/// Both ends must derive the key before they talk, so they can share no other salt.
const KEY_PURPOSE: &[u8] = b"plimsoll task port";

/// Whoever holds it can run programs on the cluster.
#[derive(Clone)]
pub struct Secret {
    text: Arc<[u8]>,
    key_seed: Arc<OnceLock<[u8; 32]>>,
}

impl Secret {
    fn new(text: &[u8]) -> Self {
        Self { text: text.into(), key_seed: Arc::default() }
    }

    pub fn generate() -> Self {
        let random = || OsRng.try_next_u64().expect("the system has a source of randomness");
        let text: String = (0..4).map(|_| format!("{:016x}", random())).collect();
        Self::new(text.as_bytes())
    }

    /// A byte order mark and white space around the secret are no part of it.
    pub fn parse(text: &[u8]) -> Result<Self> {
        let secret = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
        if secret.len() < MIN_BYTES || text.len() > MAX_BYTES {
            return Err(Error::usage(format_args!(
                "a secret must have {MIN_BYTES} to {MAX_BYTES} bytes; `openssl rand -hex 32` makes one"
            )));
        }
        Ok(Self::new(secret))
    }

    pub fn default_path() -> PathBuf {
        config::user_folder().unwrap_or_else(|| "/etc/plimsoll".into()).join("secret")
    }

    pub fn load(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            if metadata.is_file() && metadata.mode() & 0o004 != 0 {
                tracing::warn!(
                    "every user can read the secret in {}: chmod 600 it",
                    path.display()
                );
            }
            let mut text = Vec::new();
            file.take(MAX_BYTES as u64 + 1).read_to_end(&mut text)?;
            Self::parse(&text)
        };
        read().context(|| label(path)).map_err(|error| error.with_kind(ErrorKind::Usage))
    }

    /// Servers that start together on one shared folder all get the same secret.
    pub fn load_or_create(path: &Path) -> Result<Self> {
        if !path.exists() {
            Self::generate().create(path).context(|| label(path))?;
        }
        Self::load(path)
    }

    fn create(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // A temporary file has mode 0600.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&[self.reveal(), b"\n"].concat())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => {
                Err(failure.error)
            }
            _ => Ok(()),
        }
    }

    /// For a private file or a pipe; never for a log, an argument or an environment.
    pub fn reveal(&self) -> &[u8] {
        &self.text
    }

    /// A passphrase is stretched, once for each process, so that every guess at it is slow.
    pub(super) fn key_seed(&self) -> &[u8; 32] {
        self.key_seed.get_or_init(|| {
            let mut seed = [0; 32];
            if self.text.len() >= RANDOM_DIGITS && self.text.iter().all(u8::is_ascii_hexdigit) {
                let purpose = hmac::Key::new(hmac::HMAC_SHA256, KEY_PURPOSE);
                seed.copy_from_slice(hmac::sign(&purpose, &self.text).as_ref());
            } else {
                let algorithm = pbkdf2::PBKDF2_HMAC_SHA256;
                pbkdf2::derive(algorithm, STRETCH_ROUNDS, KEY_PURPOSE, &self.text, &mut seed);
            }
            seed
        })
    }
}

fn label(path: &Path) -> String {
    format!("the secret file {}", path.display())
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
