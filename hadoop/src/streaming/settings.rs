//! A Hadoop job's settings: gathered from `-conf`, `-D` and `-jobconf`, and read by either name.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fmt::Display,
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    str::FromStr,
};

use bstr::ByteSlice;
use plimsoll_common::{Context, Error, ErrorKind, Result};
use tracing::warn;

use super::{
    arguments::Arguments,
    names::{self, Names},
};

/// As in Hadoop. It also ends a setting that refers to itself.
const MAX_SUBSTITUTIONS: usize = 20;
/// Linux refuses to start a program that has a longer variable.
const MAX_VARIABLE_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Settings(BTreeMap<String, Vec<u8>>);

impl Settings {
    pub fn gather(arguments: &Arguments) -> Result<Self> {
        let mut settings = Self::default();
        for path in arguments.all("conf").chain(arguments.all("additionalconfspec")) {
            let read = settings.read_file(path).context(|| format!("-conf {}", path.display()));
            read.map_err(|error| error.with_kind(ErrorKind::Usage))?;
        }
        for (name, value) in
            [arguments.assignments("D")?, arguments.assignments("jobconf")?].concat()
        {
            settings.0.insert(name.to_str_lossy().trim().into(), value.into());
        }
        settings.warn_of_unused();
        let expanded =
            settings.0.iter().map(|(name, value)| (name.clone(), settings.expand(value)));
        let mut settings = Self(expanded.collect());
        for (option, names) in [
            ("numReduceTasks", names::REDUCES),
            ("partitioner", names::PARTITIONER_CLASS),
            ("fs", names::DEFAULT_FS),
            ("output", names::OUTPUT_DIR),
        ] {
            if let Some(value) = arguments.one(option)? {
                settings.set(names, value.as_bytes());
            }
        }
        if arguments.one("reducer")?.is_some_and(|reducer| reducer == "NONE") {
            settings.set(names::REDUCES, "0");
        }
        for (names, default) in [(names::REDUCES, "1"), (names::JOB_NAME, "streamjob")] {
            if settings.get(names).is_none() {
                settings.set(names, default);
            }
        }
        settings
            .set(names::INPUT_DIR, bstr::join(",", arguments.all("input").map(OsStr::as_bytes)));
        Ok(settings)
    }

    fn read_file(&mut self, path: &OsStr) -> Result<()> {
        let text = fs::read_to_string(path)?;
        let document = roxmltree::Document::parse(&text).map_err(Error::usage)?;
        for property in document.descendants().filter(|node| node.has_tag_name("property")) {
            let part = |tag| {
                let child = property.children().find(|child| child.has_tag_name(tag));
                child.and_then(|child| child.text()).or(property.attribute(tag))
            };
            if let (Some(name), Some(value)) = (part("name"), part("value")) {
                self.0.insert(name.trim().into(), value.into());
            }
        }
        if document.descendants().any(|node| node.tag_name().name() == "include") {
            Err(Error::usage("includes are not followed; give each file its own -conf"))
        } else {
            Ok(())
        }
    }

    /// Replaces `${setting}`, `${env.VARIABLE}` and `${user.name}`, up to the first unknown one.
    fn expand(&self, value: &[u8]) -> Vec<u8> {
        let substitute = |value: &[u8]| {
            let (before, rest) = value.split_once_str("${")?;
            let (name, after) = rest.split_once_str("}")?;
            let name = name.to_str().ok()?;
            let variable = name.strip_prefix("env.").or((name == "user.name").then_some("USER"));
            let from_environment = || std::env::var_os(variable?).map(OsString::into_vec);
            Some([before, &self.0.get(name).cloned().or_else(from_environment)?, after].concat())
        };
        let steps = std::iter::successors(Some(value.to_vec()), |value| substitute(value));
        steps.take(MAX_SUBSTITUTIONS + 1).last().unwrap_or_default()
    }

    fn warn_of_unused(&self) {
        let known = || names::KNOWN.iter().copied().flatten().chain(names::LOOKALIKES).copied();
        for name in self.0.keys().map(String::as_str) {
            if let Some((_, instead)) = names::NOT_HONOURED.iter().find(|(n, _)| n.contains(&name))
            {
                warn!("the setting {name} has no effect: {instead}");
            } else if let Some(right) = names::nearest(name, known()).filter(|right| *right != name)
            {
                warn!(
                    "the setting {name} is unknown and ignored, as in Hadoop; did you mean {right}?"
                );
            }
        }
    }

    fn set(&mut self, names: Names, value: impl Into<Vec<u8>>) {
        self.0.insert(names[0].into(), value.into());
    }

    /// The name that was used, and its value. The newest name wins.
    fn find(&self, names: Names) -> Option<(&'static str, &[u8])> {
        names.iter().find_map(|name| Some((*name, self.0.get(*name)?.as_slice())))
    }

    pub fn get(&self, names: Names) -> Option<&[u8]> {
        self.find(names).map(|(_, value)| value)
    }

    /// Reads a setting's text, and names the setting in any error.
    pub fn read<T, E: Display>(
        &self,
        names: Names,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let Some((name, value)) = self.find(names) else { return Ok(None) };
        let text = value.to_str_lossy();
        parse(text.trim())
            .map(Some)
            .map_err(|fault| Error::usage(format!("{name}={text}: {fault}")))
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &self,
        names: Names,
        least: T,
    ) -> Result<Option<T>> {
        self.read(names, |text| {
            let number = text.parse().ok().filter(|number| *number >= least);
            number.ok_or_else(|| format!("expected a whole number from {least} up"))
        })
    }

    pub fn flag(&self, names: Names) -> Result<Option<bool>> {
        self.read(names, |text| text.to_lowercase().parse())
    }

    /// A separator to write. It is a tab unless set, and may be empty.
    pub fn joiner(&self, names: Names) -> Vec<u8> {
        self.get(names).unwrap_or(b"\t").to_vec()
    }

    /// A separator to cut at. It is a tab unless set.
    pub fn separator(&self, names: Names) -> Result<Vec<u8>> {
        match self.find(names) {
            Some((name, b"")) => Err(Error::usage(format!("{name} is empty"))),
            Some((name, text @ (br"\t" | br"\001" | br"\u0001"))) => {
                let text = text.as_bstr();
                warn!(
                    "{name} is the literal text {text}, as in Hadoop; a shell's $'{text}' is one byte"
                );
                Ok(self.joiner(names))
            }
            _ => Ok(self.joiner(names)),
        }
    }

    /// Reads a list such as `A=1,B=2`, and then each setting such as `mapreduce.map.env.C`.
    pub fn variables(&self, names: Names) -> Vec<(OsString, OsString)> {
        let mut variables: Vec<(OsString, OsString)> = Vec::new();
        let is_name = |name: &[u8]| name.iter().all(|&b| b.is_ascii_alphanumeric() || b == b'_');
        let text = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
        for item in self.get(names).unwrap_or_default().split_str(",") {
            match (item.trim_ascii().split_once_str("="), variables.last_mut()) {
                (Some((name, value)), _) if !name.is_empty() && is_name(name) => {
                    variables.push((text(name), text(value)));
                }
                // The comma was part of the value before it.
                (_, Some((_, value))) if !item.is_empty() => {
                    value.push(",");
                    value.push(text(item));
                }
                _ => {}
            }
        }
        let prefix = format!("{}.", names[0]);
        for (setting, value) in &self.0 {
            if let Some(name) = setting.strip_prefix(&prefix) {
                variables.push((name.into(), text(value)));
            }
        }
        variables
    }

    /// Every setting as a variable; a known one under each of its names.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let mut all: BTreeMap<&str, &[u8]> = self.0.iter().map(|(k, v)| (&k[..], &v[..])).collect();
        // The two sides' variables share an old name, which is no other name for either.
        let sides = [names::MAP_ENV, names::REDUCE_ENV];
        for names in names::KNOWN.iter().filter(|names| !sides.contains(names)) {
            if let Some(value) = self.get(names) {
                all.extend(names.iter().map(|name| (*name, value)));
            }
        }
        all.retain(|name, value| name.len() + value.len() + 2 <= MAX_VARIABLE_BYTES);
        let variable = |(name, value): (&str, &[u8])| {
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            (name.into(), OsStr::from_bytes(value).into())
        };
        all.into_iter().map(variable).collect()
    }
}
