//! Where a bucket is and who asks: the `AWS_*` variables first, then the AWS tools' own files.

use std::{env, fs};

use object_store::{
    Certificate, ClientConfigKey, ClientOptions,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
};
use plimsoll_common::{Context, Error, Result};

use super::{
    profile::{Profile, variable},
    transport::{Connector, SILENCE_LIMIT},
};
use crate::StorageSettings;

pub const NONE: &str =
    "no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";

/// Settings of a profile that name keys which only the AWS tools can fetch.
const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "credential_process"];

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
    let mut builder = from_environment();
    if !has_own_identity(&builder) {
        builder = with_profile_keys(builder, &profile)?;
    }
    let endpoint = settings.s3_endpoint.clone();
    let endpoint = endpoint.or_else(|| builder.get_config_value(&Key::S3Endpoint));
    let endpoint = endpoint.or_else(|| builder.get_config_value(&Key::Endpoint));
    let endpoint = endpoint.or(profile.endpoint()?);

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
    // A limit on silence, in place of the usual one on a whole transfer, suits slow links too.
    let defaults = [
        (Key::Region, profile.get("region").filter(|_| !has(&builder, Key::DefaultRegion))),
        (Key::Client(ClientConfigKey::ReadTimeout), Some(format!("{}s", SILENCE_LIMIT.as_secs()))),
    ];
    for (key, value) in defaults {
        if let Some(value) = value.filter(|_| !has(&builder, key)) {
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder.with_http_connector(Connector { authorities: authorities(&profile)? }))
}

/// As `AmazonS3Builder::from_env`, but an empty variable counts as unset.
fn from_environment() -> AmazonS3Builder {
    let options = ClientOptions::new().with_timeout_disabled();
    let mut builder = AmazonS3Builder::new().with_client_options(options);
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("AWS_")
            && let Ok(key) = name.to_ascii_lowercase().parse()
            && let Some(value) = variable(&name)
            // A token belongs to the keys beside it, not to a profile's.
            && (key != Key::Token || variable("AWS_ACCESS_KEY_ID").is_some())
        {
            builder = builder.with_config(key, value);
        }
    }
    builder
}

fn with_profile_keys(mut builder: AmazonS3Builder, profile: &Profile) -> Result<AmazonS3Builder> {
    if let Some(setting) = INDIRECT.into_iter().find(|setting| profile.get(setting).is_some()) {
        return Err(Error::usage(format_args!(
            "the AWS profile {} uses {setting}; \
             run `eval $(aws configure export-credentials --format env)` first",
            profile.name()
        )));
    }
    for key in [Key::AccessKeyId, Key::SecretAccessKey, Key::Token] {
        if let Some(value) = profile.get(key.as_ref()) {
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder)
}

fn authorities(profile: &Profile) -> Result<Vec<Certificate>> {
    let Some(path) = variable("AWS_CA_BUNDLE").or_else(|| profile.get("ca_bundle")) else {
        return Ok(Vec::new());
    };
    let read = || {
        let bundle = fs::read(&path).map_err(Error::usage)?;
        let certificates = Certificate::from_pem_bundle(&bundle).map_err(Error::usage)?;
        if certificates.is_empty() {
            return Err(Error::usage("it holds no certificate"));
        }
        Ok(certificates)
    };
    read().context(|| format!("the CA bundle {path}"))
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
