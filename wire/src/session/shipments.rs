//! The planner's list of what a job ships to its nodes.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use plimsoll_common::{Error, Result, location::Location, step::ShippedFile};
use ring::digest::{self, SHA256};
use serde::{Deserialize, Serialize};

/// One file, folder or link of a job's `--file`s.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shipment {
    /// Where the planner reads it. It is empty unless this is a file, so no node can ask for more.
    pub source: Location,
    /// Its path inside the programs' folder.
    pub name: OsString,
    pub content: Content,
}

impl Shipment {
    /// Whether this is the shipped file or folder of that name, or lies inside it.
    pub fn is_under(&self, name: &OsStr) -> bool {
        Path::new(&self.name).starts_with(name)
    }

    /// All that programs see of it.
    pub fn content(&self) -> impl Serialize {
        (&self.name, &self.content)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    File { len: u64, executable: bool, digest: [u8; 32] },
    Folder,
    Link { target: OsString },
}

/// Describes the files, and all that is in those that are folders. A link that the user named is
/// followed. One inside a folder stays a link, so nothing outside the folder is shipped.
pub fn list_shipments(files: &[ShippedFile]) -> Result<Vec<Shipment>> {
    let mut shipments = Vec::new();
    for file in files {
        let path = file.path.as_path();
        let root = fs::canonicalize(path).map_err(|error| unreadable(path, error))?;
        list(&root, &root, Path::new(&file.name), &mut shipments)?;
    }
    let mut seen = HashMap::new();
    for Shipment { name, content, .. } in &shipments {
        // Folders of one name are merged.
        if let Some(other) = seen.insert(name, content)
            && (other, content) != (&Content::Folder, &Content::Folder)
        {
            let name = name.display();
            return Err(Error::usage(format_args!("cannot ship {name}: two files have this name")));
        }
    }
    Ok(shipments)
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::usage(error).about(path.display())
}

fn list(root: &Path, path: &Path, name: &Path, shipments: &mut Vec<Shipment>) -> Result<()> {
    let unreadable = |error| unreadable(path, error);
    let metadata = fs::symlink_metadata(path).map_err(unreadable)?;
    let mut add = |source: &Path, content| {
        shipments.push(Shipment { source: source.into(), name: name.into(), content });
    };
    if metadata.is_file() {
        let digest = File::open(path)
            .and_then(|file| copy_with_digest(file, io::sink()))
            .map_err(unreadable)?;
        let (len, executable) = (metadata.len(), metadata.mode() & 0o111 != 0);
        add(path, Content::File { len, executable, digest });
    } else if metadata.is_symlink() {
        let target = shipped_target(root, path).map_err(unreadable)?;
        add(Path::new(""), Content::Link { target: target.into() });
    } else if metadata.is_dir() {
        add(Path::new(""), Content::Folder);
        let entries = fs::read_dir(path).map_err(unreadable)?.map(|entry| Ok(entry?.file_name()));
        let mut entries = entries.collect::<io::Result<Vec<_>>>().map_err(unreadable)?;
        entries.sort();
        for entry in entries {
            list(root, &path.join(&entry), &name.join(&entry), shipments)?;
        }
    } else {
        let path = path.display();
        return Err(Error::usage(format_args!("cannot ship {path}: not a regular file")));
    }
    Ok(())
}

/// A target that means the same once the folder `root` has moved: relative if it is inside the
/// folder, and absolute if not. The target of a dangling link is kept as it is.
fn shipped_target(root: &Path, link: &Path) -> io::Result<PathBuf> {
    let target = fs::read_link(link)?;
    let folder = link.parent().unwrap_or(root);
    let named = folder.join(&target);
    // The target may be a link itself, whose name matters to the program that it leads to.
    let resolved = match (named.parent(), named.file_name()) {
        (Some(parent), Some(name)) => fs::canonicalize(parent).map(|parent| parent.join(name)),
        _ => fs::canonicalize(&named),
    };
    let Some(resolved) = resolved.ok().filter(|path| path.symlink_metadata().is_ok()) else {
        return Ok(target);
    };
    if !resolved.starts_with(root) {
        return Ok(if target.is_absolute() { target } else { resolved });
    }
    let shared = folder.iter().zip(&resolved).take_while(|(a, b)| a == b).count();
    let upwards = folder.iter().skip(shared).map(|_| OsStr::new(".."));
    let relative: PathBuf = upwards.chain(resolved.iter().skip(shared)).collect();
    Ok(if relative.as_os_str().is_empty() { ".".into() } else { relative })
}

/// Returns the digest of what was copied.
pub fn copy_with_digest(mut from: impl Read, mut to: impl Write) -> io::Result<[u8; 32]> {
    let (mut digest, mut buffer) = (digest::Context::new(&SHA256), vec![0; 256 << 10]);
    while let count @ 1.. = from.read(&mut buffer)? {
        digest.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
    }
    Ok(digest.finish().as_ref().try_into().expect("SHA-256 has 32 bytes"))
}
