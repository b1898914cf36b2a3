//! The chosen profile of the AWS tools' own files, `~/.aws/config` and `~/.aws/credentials`.

use std::{env, fs, io, path::PathBuf};

use plimsoll_common::{Context as _, Error, Result};
use reqsign_aws_core::SharedConfig;
use reqsign_core::{Context, FileRead};

use crate::remote::wait;

const CONFIG: &str = "config";
const CREDENTIALS: &str = "credentials";
const NO_FILE: &str = "";

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub struct Profile {
    settings: reqsign_aws_core::Profile,
    files: Context,
}

impl Profile {
    pub fn load() -> Result<Self> {
        let files = Files {
            config: read("AWS_CONFIG_FILE", ".aws/config")?,
            credentials: read("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")?,
        };
        let choosers = ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"];
        let chosen = choosers.into_iter().find_map(|chooser| Some((chooser, variable(chooser)?)));
        if let Some((chooser, name)) = &chosen
            && !files.has_profile(name)
        {
            return Err(Error::usage(format_args!("{chooser} names {name}, which does not exist")));
        }
        let name = chosen.map_or("default".into(), |(_, name)| name);
        let files = Context::new().with_file_read(files);
        Ok(Self { settings: section(&files, &name, CONFIG, CREDENTIALS)?, files })
    }

    pub fn name(&self) -> &str {
        self.settings.name()
    }

    /// An empty value counts as none.
    pub fn get(&self, key: &str) -> Option<String> {
        self.settings.get(key).filter(|value| !value.is_empty()).map(str::to_owned)
    }

    /// The endpoint for S3 in the `[services NAME]` that the profile names, or else its own.
    pub fn endpoint(&self) -> Result<Option<String>> {
        if let Some(name) = self.get("services") {
            // The library takes a section's name as it stands only in a credentials file.
            let services = section(&self.files, &format!("services {name}"), NO_FILE, CONFIG)?;
            for line in services.get("s3").unwrap_or_default().lines() {
                if let Some((key, value)) = line.split_once('=')
                    && key.trim().eq_ignore_ascii_case("endpoint_url")
                {
                    return Ok(Some(value.trim().into()));
                }
            }
        }
        Ok(self.get("endpoint_url"))
    }
}

fn section(
    files: &Context,
    name: &str,
    config: &str,
    credentials: &str,
) -> Result<reqsign_aws_core::Profile> {
    let chosen = SharedConfig::new().with_profile(name);
    let chosen = chosen.with_config_file(config).with_credentials_file(credentials);
    wait(chosen.load(files)).map_err(Error::usage).context(|| "the AWS config or credentials file")
}

/// The two files are read here, since the library would take an unreadable one for an empty one.
fn read(path_variable: &str, usual_path: &str) -> Result<String> {
    let home = env::home_dir().unwrap_or_default();
    let path = variable(path_variable).map_or(home.join(usual_path), PathBuf::from);
    let path = path.strip_prefix("~").map_or(path.clone(), |rest| home.join(rest));
    if !path.is_file() {
        return Ok(String::new());
    }
    let text = fs::read_to_string(&path).map_err(Error::usage).context(|| path.display())?;
    Ok(simplify(text.trim_start_matches('\u{feff}')))
}

/// The AWS CLI lets a section's settings be indented alike, and takes `:` for `=`. The library does
/// neither.
fn simplify(text: &str) -> String {
    let mut plain = String::new();
    let mut section_indent = None;
    for line in text.lines() {
        let mut content = line.trim_start().to_owned();
        if content.starts_with('[') {
            section_indent = None;
        } else if !content.is_empty() && !content.starts_with(['#', ';']) {
            let indent = line.len() - content.len();
            if indent > *section_indent.get_or_insert(indent) {
                plain.push(' ');
            } else if let Some(separator) = content.find([':', '=']) {
                content.replace_range(separator..=separator, "=");
            }
        }
        plain.push_str(&content);
        plain.push('\n');
    }
    plain
}

struct Files {
    config: String,
    credentials: String,
}

impl Files {
    fn has_profile(&self, name: &str) -> bool {
        let has_section = |text: &str, section: &[&str]| {
            let mut headers =
                text.lines().filter_map(|line| line.strip_prefix('[')?.split_once(']'));
            let words = section.iter().flat_map(|part| part.split_whitespace());
            headers.any(|(header, _)| header.split_whitespace().eq(words.clone()))
        };
        has_section(&self.credentials, &[name])
            || has_section(&self.config, &["profile", name])
            || name == "default" && has_section(&self.config, &[name])
    }
}

impl FileRead for Files {
    async fn file_read(&self, name: &str) -> reqsign_core::Result<Vec<u8>> {
        match name {
            CONFIG => Ok(self.config.clone().into()),
            CREDENTIALS => Ok(self.credentials.clone().into()),
            _ => Err(io::Error::from(io::ErrorKind::NotFound).into()),
        }
    }
}

/// The files hold keys.
impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Files(..)")
    }
}
