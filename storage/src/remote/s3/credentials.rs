//! Where a bucket is and who asks: the `AWS_*` variables first, then the AWS tools' own files.

use std::{env, path::PathBuf};

use ini::{Ini, ParseOption};
use object_store::{
    ClientConfigKey,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
};
use plimsoll_common::{Error, Result};

use crate::StorageSettings;

pub const NONE: &str =
    "no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";

/// Settings of a profile that name keys which only the AWS tools can fetch.
const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "credential_process"];

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// A public bucket is read without keys. Unlike the others, this setting always has a value.
pub fn signs(builder: &AmazonS3Builder) -> bool {
    let skips = builder.get_config_value(&Key::SkipSignature).unwrap_or_default();
    !matches!(&*skips.to_ascii_lowercase(), "1" | "true" | "on" | "yes" | "y")
}

fn has(builder: &AmazonS3Builder, key: Key) -> bool {
    builder.get_config_value(&key).is_some()
}

fn has_own_identity(builder: &AmazonS3Builder) -> bool {
    let has = |key| has(builder, key);
    !signs(builder) || has(Key::AccessKeyId) || has(Key::WebIdentityTokenFile) && has(Key::RoleArn)
}

/// Whether `object_store` would turn to its last resort, the EC2 metadata address.
fn would_ask_instance(builder: &AmazonS3Builder) -> bool {
    let has = |key| has(builder, key);
    let in_container = has(Key::ContainerCredentialsRelativeUri)
        || has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile);
    !has_own_identity(builder) && !in_container
}

pub fn builder(settings: &StorageSettings) -> Result<AmazonS3Builder> {
    let profile = Profile::load()?;
    let mut builder = AmazonS3Builder::from_env();
    if !has_own_identity(&builder) {
        builder = profile.add_keys(builder)?;
    }
    let endpoint = settings.s3_endpoint.clone();
    let endpoint = endpoint.or_else(|| builder.get_config_value(&Key::S3Endpoint));
    let endpoint = endpoint.or_else(|| builder.get_config_value(&Key::Endpoint));
    let endpoint = endpoint.or_else(|| profile.get("endpoint_url"));

    // An EC2 instance's role is of no use to another vendor's store, and asking for it is slow.
    let no_instance = variable("AWS_EC2_METADATA_DISABLED")
        .map_or(endpoint.is_some(), |value| value.eq_ignore_ascii_case("true"));
    if no_instance && would_ask_instance(&builder) {
        return Err(Error::usage(NONE));
    }

    if let Some(endpoint) = endpoint {
        let plain = endpoint.starts_with("http://");
        if !plain && !endpoint.starts_with("https://") || reqwest::Url::parse(&endpoint).is_err() {
            return Err(Error::usage(format_args!("the endpoint {endpoint:?} is no http(s) URL")));
        }
        builder = builder.with_allow_http(plain).with_config(Key::S3Endpoint, endpoint);
    }
    // A limit on silence, in place of the default one on a whole transfer, suits slow links too.
    let defaults = [
        (Key::Region, profile.get("region").filter(|_| !has(&builder, Key::DefaultRegion))),
        (Key::Client(ClientConfigKey::ReadTimeout), Some("60s".into())),
    ];
    for (key, value) in defaults {
        if let Some(value) = value.filter(|_| !has(&builder, key)) {
            builder = builder.with_config(key, value);
        }
    }
    let timeout = variable("AWS_TIMEOUT").unwrap_or_else(|| "10m".into());
    Ok(builder.with_config(Key::Client(ClientConfigKey::Timeout), timeout))
}

struct Profile {
    name: String,
    /// Those of `credentials`, then those of `config`.
    sections: Vec<ini::Properties>,
}

impl Profile {
    fn load() -> Result<Self> {
        let chosen = variable("AWS_PROFILE");
        let name = chosen.clone().unwrap_or_else(|| "default".into());
        let in_config = if name == "default" { name.clone() } else { format!("profile {name}") };
        let mut sections = Vec::new();
        for (setting, usual, section) in [
            ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", &name),
            ("AWS_CONFIG_FILE", ".aws/config", &in_config),
        ] {
            let path = variable(setting).map(PathBuf::from);
            let path = path.or_else(|| Some(env::home_dir()?.join(usual)));
            let Some(path) = path.filter(|path| path.is_file()) else { continue };
            let literal =
                ParseOption { enabled_escape: false, enabled_quote: false, ..Default::default() };
            let mut file = Ini::load_from_file_opt(&path, literal)
                .map_err(|error| Error::usage(error).about(path.display()))?;
            sections.extend(file.delete(Some(section)));
        }
        if chosen.is_some() && sections.is_empty() {
            return Err(Error::usage(format_args!(
                "AWS_PROFILE names {name}, which does not exist"
            )));
        }
        Ok(Self { name, sections })
    }

    fn get(&self, key: &str) -> Option<String> {
        self.sections.iter().find_map(|section| section.get(key)).map(str::to_owned)
    }

    fn add_keys(&self, mut builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
        if let Some(setting) = INDIRECT.into_iter().find(|setting| self.get(setting).is_some()) {
            return Err(Error::usage(format_args!(
                "the AWS profile {} uses {setting}; \
                 run `eval $(aws configure export-credentials --format env)` first",
                self.name
            )));
        }
        for key in [Key::AccessKeyId, Key::SecretAccessKey, Key::Token] {
            if let Some(value) = self.get(key.as_ref()) {
                builder = builder.with_config(key, value);
            }
        }
        Ok(builder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builders only: no client is made, so nothing is sent anywhere.
    #[test]
    fn only_a_whole_identity_keeps_the_instance_from_being_asked() {
        let asks = |settings: &[(Key, &str)]| {
            let set = |builder: AmazonS3Builder, &(key, value)| builder.with_config(key, value);
            would_ask_instance(&settings.iter().fold(AmazonS3Builder::new(), set))
        };
        assert!(asks(&[]));
        assert!(asks(&[(Key::SkipSignature, "false")]));
        assert!(asks(&[(Key::WebIdentityTokenFile, "x")]));
        assert!(asks(&[(Key::ContainerCredentialsFullUri, "x")]));
        assert!(!asks(&[(Key::SkipSignature, "True")]));
        assert!(!asks(&[(Key::AccessKeyId, "x")]));
        assert!(!asks(&[(Key::WebIdentityTokenFile, "x"), (Key::RoleArn, "x")]));
    }
}
