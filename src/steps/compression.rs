//! An output file's extension chooses its compression.

use plimsoll_common::{
    Context, Error, Result,
    step::{Compression, OutputSpec, Target},
};

/// A name that ends in one of these promises what Plimsoll cannot write as one file.
const UNWRITABLE: [&str; 11] =
    ["7z", "deflate", "lz", "lz4", "lzma", "lzo", "snappy", "sz", "tgz", "xz", "zip"];

pub fn choose(output: &mut OutputSpec) -> Result<()> {
    if !output.target.is_written() {
        output.compression = None;
    }
    if let Some(suffix) = output.shape.suffix.clone() {
        return follow_suffix(&suffix, output).context(|| format!("--suffix {suffix}"));
    }
    let Target::File(location) = &output.target else { return Ok(()) };
    let extension = location.as_path().extension().unwrap_or_default();
    let extension = extension.to_string_lossy().to_ascii_lowercase();
    output.compression = agree(&extension, output).context(|| format!("-o {location}"))?;
    Ok(())
}

/// A suffix that names no codec gets the extension of `--compress` after it.
fn follow_suffix(suffix: &str, output: &mut OutputSpec) -> Result<()> {
    let extension = suffix.rsplit_once('.').map_or("", |(_, extension)| extension);
    let extension = extension.to_ascii_lowercase();
    let is_named =
        agree(&extension, &OutputSpec { compression: None, ..output.clone() })?.is_some();
    output.compression = agree(&extension, output)?;
    if let Some(codec) = output.compression.filter(|_| !is_named) {
        output.shape.suffix = Some(format!("{suffix}{}", codec.extension()));
    }
    Ok(())
}

fn agree(extension: &str, output: &OutputSpec) -> Result<Option<Compression>> {
    let named = match extension {
        "gz" | "gzip" => Compression::Gzip,
        "bgz" | "bgzf" => Compression::Bgzf,
        "zst" | "zstd" => Compression::Zstd,
        "bz2" => Compression::Bzip2,
        _ if UNWRITABLE.contains(&extension) => {
            return Err(Error::usage(format_args!(
                "Plimsoll does not write .{extension} files; \
                 end the name in .gz, .bgz, .zst or .bz2, or use a pipe"
            )));
        }
        _ => return Ok(output.compression),
    };
    if output.indexed {
        return Err(Error::usage(format_args!(
            "--index-output is not compressed, so its name cannot end in .{extension}"
        )));
    }
    match (output.compression, named) {
        (None, _) => Ok(Some(named)),
        (Some(asked), _) if asked == named => Ok(Some(asked)),
        // BGZF is a kind of gzip.
        (Some(Compression::Bgzf), Compression::Gzip) => Ok(Some(Compression::Bgzf)),
        _ => Err(Error::usage(format_args!("--compress contradicts the extension .{extension}"))),
    }
}
